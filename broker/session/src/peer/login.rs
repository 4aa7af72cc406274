//! SASL.

use std::net::SocketAddr;
use std::sync::Arc;

use weir_amqp::frame::{Sasl, SaslCode};
use weir_config::User;

use super::Peer;
use super::ending::Ending;
use crate::frontend::Hub;
use crate::security::{LoginError, Principal, Scram, random_name};

pub(super) enum Login {
    Unchosen,
    /// The client chose this mechanism, and sent nothing with it.
    Chosen(String),
    Proving(Box<Scram>),
    ByPassword,
    ByCertificate,
}

enum Step {
    Challenge(Vec<u8>),
    In(Principal, Option<Vec<u8>>),
}

/// A client that should have used TLS, or that comes before any user is known, is not asked for its password,
/// and is told why when it opens.
pub(super) fn mechanisms(hub: &Hub, internal: bool, secure: bool, client: Option<SocketAddr>) -> Vec<String> {
    let broker = &hub.engine.configuration().broker;
    let no_password = internal || is_turned_away(hub, secure);
    let is_private = secure || client.is_some_and(|client| client.ip().is_loopback());
    let mut offered = Vec::new();
    if !no_password {
        offered.push("SCRAM-SHA-256".into());
    }
    // A client sends its password as soon as it sees PLAIN, so refusing it afterward would be too late.
    if !no_password && (is_private || !broker.refuse_cleartext_passwords) {
        offered.push("PLAIN".into());
    }
    if no_password || broker.allow_anonymous {
        offered.push("ANONYMOUS".into());
    }
    offered
}

fn is_turned_away(hub: &Hub, secure: bool) -> bool {
    lacks_tls(hub, secure) || !hub.is_configured()
}

fn lacks_tls(hub: &Hub, secure: bool) -> bool {
    !secure && hub.engine.configuration().broker.tls.as_ref().is_some_and(|tls| tls.required)
}

impl Peer {
    pub(crate) fn handle_certificate(&mut self, name: String) {
        self.certified_name = Some(name);
        self.amqp.prefer_mechanism("EXTERNAL");
    }

    pub(super) fn log_in(&mut self, hub: &mut Hub, frame: Sasl) {
        let step = match (std::mem::replace(&mut self.login, Login::ByPassword), frame) {
            (_, Sasl::Init { mechanism, .. }) if !self.amqp.offers_mechanism(&mechanism) => Err(LoginError::Wrong),
            (Login::Unchosen, Sasl::Init { mechanism, response, .. }) => {
                let needs_response = mechanism != "ANONYMOUS" && mechanism != "EXTERNAL";
                if needs_response && response.as_ref().is_none_or(Vec::is_empty) {
                    self.login = Login::Chosen(mechanism);
                    Ok(Step::Challenge(Vec::new()))
                } else {
                    self.first_step(hub, &mechanism, &response.unwrap_or_default())
                }
            }
            (Login::Chosen(mechanism), Sasl::Response(response)) => self.first_step(hub, &mechanism, &response),
            (Login::Proving(scram), Sasl::Response(response)) => {
                let user = hub.directory.user(&scram.login).filter(|user| user.verifier == scram.verifier);
                let proven = scram.finish(&response).zip(user).ok_or(LoginError::Wrong);
                proven.map(|(signature, user)| Step::In(Principal::User(user), Some(signature.into_bytes())))
            }
            _ => Err(LoginError::Wrong),
        };
        match step {
            Ok(Step::Challenge(challenge)) => self.amqp.send_sasl(&Sasl::Challenge(challenge)),
            Ok(Step::In(principal, data)) => {
                self.principal = Some(principal);
                self.amqp.send_sasl(&Sasl::Outcome { code: SaslCode::Ok, data });
            }
            Err(error) => {
                hub.counters.failed_logins += 1;
                // One line for each doubling, so that guessing cannot fill the log.
                if hub.counters.failed_logins < 16 || hub.counters.failed_logins.is_power_of_two() {
                    let client = self.address.map(|address| address.to_string());
                    tracing::info!(client, total = hub.counters.failed_logins, "a login failed");
                }
                let code = if error == LoginError::Busy { SaslCode::Temporary } else { SaslCode::BadCredentials };
                self.amqp.send_sasl(&Sasl::Outcome { code, data: None });
                self.release(hub, Ending::Expelled);
            }
        }
    }

    fn first_step(&mut self, hub: &mut Hub, mechanism: &str, response: &[u8]) -> Result<Step, LoginError> {
        let as_user = |user: Arc<User>| Step::In(Principal::User(user), None);
        match mechanism {
            "ANONYMOUS" => self.without_login(hub).map(|principal| Step::In(principal, None)).ok_or(LoginError::Wrong),
            "PLAIN" => match response.splitn(3, |byte| *byte == 0).collect::<Vec<_>>()[..] {
                [acting_as, login, password] if acting_as.is_empty() || acting_as == login => {
                    let login = str::from_utf8(login).map_err(|_| LoginError::Wrong)?;
                    hub.directory.check_password(login, password, hub.now_ms).map(as_user)
                }
                _ => Err(LoginError::Wrong),
            },
            "SCRAM-SHA-256" => {
                let (scram, challenge) = Scram::start(response, &random_name(), |login| hub.directory.verifier(login))
                    .ok_or(LoginError::Wrong)?;
                self.login = Login::Proving(Box::new(scram));
                Ok(Step::Challenge(challenge.into_bytes()))
            }
            "EXTERNAL" => {
                self.login = Login::ByCertificate;
                let name =
                    self.certified_name.clone().filter(|name| response.is_empty() || response == name.as_bytes());
                name.and_then(|name| hub.directory.user(&name)).map(as_user).ok_or(LoginError::Wrong)
            }
            _ => Err(LoginError::Wrong),
        }
    }

    /// Who a client is that gives no credentials.
    pub(super) fn without_login(&self, hub: &Hub) -> Option<Principal> {
        let goes_on = hub.engine.configuration().broker.allow_anonymous || is_turned_away(hub, self.is_tls);
        self.principal.clone().or(goes_on.then_some(Principal::Anonymous))
    }

    /// Brings the principal up to date with the configuration, or says why its login no longer holds.
    pub(super) fn renew_login(&mut self, hub: &Hub) -> Result<(), &'static str> {
        let broker = &hub.engine.configuration().broker;
        if self.address.is_some() && lacks_tls(hub, self.is_tls) {
            return Err("this broker takes only connections over TLS");
        }
        match &mut self.principal {
            Some(Principal::Anonymous) if !broker.allow_anonymous => Err("anonymous connections are no longer allowed"),
            Some(Principal::User(user)) => {
                let current =
                    hub.directory.user(&user.login).filter(|current| current.id.namespace == user.id.namespace);
                let current = current.ok_or("the user has been removed")?;
                if current.verifier != user.verifier && !matches!(self.login, Login::ByCertificate) {
                    return Err("the user's password has been changed");
                }
                *user = current;
                Ok(())
            }
            _ => Ok(()),
        }
    }
}
