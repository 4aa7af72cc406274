//! Who is asking. Nothing here is a cookie or a challenge, so a browser never adds credentials by itself.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use base64::prelude::*;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use ring::hmac;
use serde_json::json;
use weir_config::admin::ACTOR_HEADER;
use weir_config::{Configuration, User};
use weir_session::Frontend;

use super::browser;
use super::reply::{self, Failure, Response};
use crate::Handle;
use crate::core::Core;
use crate::security::{LoginError, Principal, random_bytes};

/// A console session lasts long enough for one working shift.
const SESSION_MS: u64 = 12 * 3_600_000;
const ACTOR_CHARACTERS_MAX: usize = 200;

/// Sessions are signed, not stored, and end with the process.
static SESSION_KEY: LazyLock<hmac::Key> = LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()));

#[derive(Clone)]
pub(super) struct Caller {
    pub handle: Handle,
    pub principal: Principal,
    pub client: SocketAddr,
}

impl Caller {
    /// Whoever holds the control port's token: the operator, or a person who may read its Secret.
    pub(super) fn in_control(handle: &Handle, client: SocketAddr, headers: &HeaderMap) -> Self {
        let namespace = handle.in_force.borrow().configuration.broker.namespace.clone();
        let actor = headers.get(ACTOR_HEADER).and_then(|value| value.to_str().ok());
        let name = actor.map_or("operator".into(), |actor| format!("control:{actor:.ACTOR_CHARACTERS_MAX$}"));
        Self { handle: handle.clone(), principal: Principal::Internal { namespace, name }, client }
    }

    pub(super) fn configuration(&self) -> Arc<Configuration> {
        self.handle.in_force.borrow().configuration.clone()
    }

    /// Runs short work on the core's thread.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Core, &Principal) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let principal = self.principal.clone();
        self.handle.call(move |core| work(core, &principal)).await?
    }
}

pub(super) async fn authenticate(handle: &Handle, headers: &HeaderMap) -> Result<Principal, Failure> {
    let unauthorized = |message| Failure::new(StatusCode::UNAUTHORIZED, message);
    let Some(header) = headers.get(AUTHORIZATION) else {
        if !handle.in_force.borrow().configuration.broker.allow_anonymous {
            return Err(unauthorized("log in as a User, with HTTP Basic authentication"));
        }
        return browser::check_anonymous_host(headers).map(|()| Principal::Anonymous);
    };
    let header = header.to_str().unwrap_or_default();
    if let Some(token) = header.strip_prefix("Bearer ").map(str::to_owned) {
        let user = handle.call(move |core| resume_session(&core.frontend, &token)).await?;
        return user.map(Principal::User).ok_or_else(|| unauthorized("the session has ended; log in again"));
    }
    let decoded =
        header.strip_prefix("Basic ").and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    let checked = handle.call(move |core| {
        let (login, password) = decoded.as_deref().and_then(|text| text.split_once(':')).ok_or(LoginError::Wrong)?;
        core.frontend.check_password(login, password.as_bytes())
    });
    checked.await?.map(Principal::User).map_err(|error| match error {
        LoginError::Wrong => unauthorized("the user name or password is wrong"),
        LoginError::Busy => Failure::new(StatusCode::TOO_MANY_REQUESTS, "too many logins; try again in a second"),
    })
}

pub(super) fn describe_session(caller: &Caller) -> Response {
    let broker = &caller.configuration().broker;
    reply::json(&json!({ "user": caller.principal.name(), "broker": broker.name, "namespace": broker.namespace }))
}

/// Trades a password for a token, so that the console need not keep the password.
pub(super) fn start_session(caller: &Caller, headers: &HeaderMap) -> Result<Response, Failure> {
    let by_password = headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"Basic "));
    let (Principal::User(user), true) = (&caller.principal, by_password) else {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "a session starts with a User's name and password"));
    };
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let until_ms = now_ms + SESSION_MS;
    let signature = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&SESSION_KEY, &claim(user, until_ms)));
    let token = format!("{}.{until_ms}.{signature}", BASE64_URL_SAFE_NO_PAD.encode(&user.login));
    Ok(reply::json(&json!({ "token": token, "expiresAtMs": until_ms })))
}

pub(crate) fn resume_session(frontend: &Frontend, token: &str) -> Option<Arc<User>> {
    let [login, until_ms, signature] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let user = frontend.user(str::from_utf8(&BASE64_URL_SAFE_NO_PAD.decode(login).ok()?).ok()?)?;
    let until_ms = until_ms.parse().ok().filter(|until_ms| *until_ms > frontend.now_ms())?;
    hmac::verify(&SESSION_KEY, &claim(&user, until_ms), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    Some(user)
}

/// The bytes that a session's token signs. They include the password's verifier, so a new password ends the user's
/// sessions.
fn claim(user: &User, until_ms: u64) -> Vec<u8> {
    format!("{until_ms} {} {} {}", user.verifier.stored_key.expose(), user.id.uid, user.login).into_bytes()
}
