//! From a socket to an open connection.

use std::time::Duration;

use base64::prelude::*;
use percent_encoding::percent_decode_str;
use ring::rand;
use tokio::time::timeout;
use weir_amqp::codec::Encoded;
use weir_amqp::frame::{Open, Sasl, SaslCode};
use weir_config::{Credentials, Remote, ResourceId, is_loopback_host};

use crate::scram::{self, Scram};
use crate::{Client, Dialer, Error, LocalBroker};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

impl Client {
    /// Connects to the broker that a resource runs in.
    pub async fn local(local_broker: &dyn LocalBroker, resource: &ResourceId, container: &str) -> Result<Self, Error> {
        Self::new(Box::new(local_broker.connect(resource)?)).open(&Remote::default(), true, container, None).await
    }

    /// Connects over a socket whose other end already knows who we are.
    pub async fn over(socket: Box<dyn crate::Socket>, container: &str) -> Result<Self, Error> {
        Self::new(socket).open(&Remote::default(), true, container, None).await
    }

    pub async fn remote(remote: &Remote, container: &str) -> Result<Self, Error> {
        let dialer = Dialer::new(&remote.url, &remote.tls)?;
        // This is how RabbitMQ is told a virtual host.
        let hostname = match dialer.url().path().trim_start_matches('/') {
            "" => dialer.host().to_owned(),
            name => format!("vhost:{}", percent_decode_str(name).decode_utf8_lossy()),
        };
        let is_private = dialer.url().scheme_str() == Some("amqps") || is_loopback_host(dialer.host());
        let connect =
            async { Self::new(dialer.dial().await?).open(remote, is_private, container, Some(hostname)).await };
        timeout(CONNECT_TIMEOUT, connect).await.map_err(|_| Error::Silent("an attempt to connect"))?
    }

    /// `is_private` says that nobody on a network can read the connection.
    async fn open(
        mut self,
        remote: &Remote,
        is_private: bool,
        container: &str,
        hostname: Option<String>,
    ) -> Result<Self, Error> {
        self.log_in(remote, is_private).await?;
        let properties = [("product", "WeirClient"), ("version", env!("CARGO_PKG_VERSION"))];
        self.amqp.open(Open {
            container_id: container.into(),
            hostname,
            properties: properties.into_iter().map(|(key, value)| (key, Encoded::string(value))).collect(),
            ..Open::default()
        });
        // A broker that refuses says so in its open, and why in the close that follows.
        let refused = |client: &Self| client.peer.properties.get("amqp:connection-establishment-failed").is_some();
        self.drive_until(|client| (client.opened && !refused(client)).then_some(())).await?;
        Ok(self)
    }

    async fn log_in(&mut self, remote: &Remote, is_private: bool) -> Result<(), Error> {
        let Sasl::Mechanisms(offered) = self.drive_until(|client| client.sasl.pop_front()).await? else {
            return Err(Error::Login("it offered no SASL mechanisms".into()));
        };
        let offers = |name: &str| offered.iter().any(|mechanism| mechanism == name);
        let (mechanism, response) = match &remote.credentials {
            Some(login) if !is_private && offers(scram::MECHANISM) => return self.log_in_by_scram(login).await,
            Some(_) if !is_private && remote.refuse_cleartext_password && offers("PLAIN") => {
                let why = "it would take the password unencrypted; use amqps://, or set allowCleartextPassword";
                return Err(Error::Login(why.into()));
            }
            Some(login) => ("PLAIN", format!("\0{}\0{}", login.username, login.password.expose())),
            None if remote.tls.key_pair.is_some() && offers("EXTERNAL") => ("EXTERNAL", String::new()),
            None => ("ANONYMOUS", String::new()),
        };
        if !offers(mechanism) {
            let offered: String = offered.join(", ").chars().take(200).collect();
            return Err(Error::Login(format!("it does not offer SASL {mechanism}, only: {offered}")));
        }
        let init = Sasl::Init { mechanism: mechanism.into(), response: Some(response.into_bytes()), hostname: None };
        self.amqp.send_sasl(&init);
        match self.drive_until(|client| client.sasl.pop_front()).await? {
            Sasl::Outcome { code: SaslCode::Ok, .. } => Ok(()),
            _ => Err(Error::Login(format!("it refused the login by SASL {mechanism}"))),
        }
    }

    async fn log_in_by_scram(&mut self, credentials: &Credentials) -> Result<(), Error> {
        let refused = || Error::Login(format!("it refused the login by SASL {}", scram::MECHANISM));
        let nonce: [u8; 18] = rand::generate(&rand::SystemRandom::new()).expect("the system has randomness").expose();
        let scram = Scram::new(credentials, BASE64_STANDARD.encode(nonce));
        let response = Some(scram.first_message().into_bytes());
        self.amqp.send_sasl(&Sasl::Init { mechanism: scram::MECHANISM.into(), response, hostname: None });
        let Sasl::Challenge(challenge) = self.drive_until(|client| client.sasl.pop_front()).await? else {
            return Err(refused());
        };
        let unusable = || Error::Login("its SCRAM challenge cannot be used".into());
        let (proof, expected) = scram.prove(&challenge).ok_or_else(unusable)?;
        self.amqp.send_sasl(&Sasl::Response(proof.into_bytes()));
        // A server may give its own proof with the outcome, or in one more challenge before it.
        let (mut answer, mut signature) = (self.drive_until(|client| client.sasl.pop_front()).await?, None);
        if let Sasl::Challenge(given) = answer {
            self.amqp.send_sasl(&Sasl::Response(Vec::new()));
            (answer, signature) = (self.drive_until(|client| client.sasl.pop_front()).await?, Some(given));
        }
        let Sasl::Outcome { code: SaslCode::Ok, data } = answer else { return Err(refused()) };
        if signature.or(data).is_none_or(|signature| signature != expected.as_bytes()) {
            return Err(Error::Login("it did not show that it knows the password".into()));
        }
        Ok(())
    }
}
