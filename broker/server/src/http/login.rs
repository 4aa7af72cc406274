//! Logins and the console's sessions. Nothing here is a cookie or a challenge, so a browser never adds credentials by
//! itself.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use base64::prelude::*;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use ring::hmac;
use serde_json::json;
use weir_config::{Oidc, User, audit};
use weir_session::Frontend;
use weir_session::security::{Credential, TokenUse};

use super::caller::Caller;
use super::reply::{self, Failure, Response};
use super::{Request, browser, input};
use crate::Handle;
use crate::security::{AuthorizationCode, LoginError, Principal, random_bytes};

/// A console session lasts long enough for one working shift.
const SESSION_MS: u64 = 12 * 3_600_000;
/// After a token it is shorter, because only a new login shows that the provider still vouches for the person.
const TOKEN_SESSION_MS: u64 = 3_600_000;

/// Sessions are signed, not stored, and end with the process.
static SESSION_KEY: LazyLock<hmac::Key> = LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()));

fn unauthorized(message: impl Into<String>) -> Failure {
    Failure::new(StatusCode::UNAUTHORIZED, message)
}

pub(super) async fn authenticate(handle: &Handle, client: SocketAddr, headers: &HeaderMap) -> Result<Caller, Failure> {
    let caller = |principal, person| Caller { handle: handle.clone(), principal, person, client };
    let Some(header) = headers.get(AUTHORIZATION) else {
        if !handle.configuration().broker.allow_anonymous {
            return Err(unauthorized("log in as a User, with HTTP Basic authentication or a bearer token"));
        }
        return browser::check_anonymous_host(headers).map(|()| caller(Principal::Anonymous, String::new()));
    };
    let header = header.to_str().unwrap_or_default();
    let credential = match header.strip_prefix("Bearer ").map(str::to_owned) {
        // A signed token has three parts, and a session's has four.
        Some(token) if token.split('.').count() == 3 => {
            Credential::Token { login: String::new(), token, usage: TokenUse::Access }
        }
        Some(token) => {
            let session = handle.call(move |core| resume_session(&core.frontend, &token)).await?;
            let (user, person) = session.ok_or_else(|| unauthorized("the session has ended; log in again"))?;
            return Ok(caller(Principal::User(user), person));
        }
        None => {
            let encoded = header.strip_prefix("Basic ").unwrap_or_default();
            let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap_or_default()).unwrap_or_default();
            let (login, password) = decoded.split_once(':').unwrap_or_default();
            Credential::Password { login: login.into(), password: password.into() }
        }
    };
    check(handle, client, credential).await
}

async fn check(handle: &Handle, client: SocketAddr, credential: Credential) -> Result<Caller, Failure> {
    let attempt = || {
        let credential = credential.clone();
        handle.call(move |core| core.frontend.check_login(&credential))
    };
    let mut checked = attempt().await?;
    if matches!(checked, Err(LoginError::UnknownKey)) {
        handle.provider.refresh().await;
        checked = attempt().await?;
    }
    match checked {
        Ok(proven) => {
            let person = proven.person().into();
            Ok(Caller { handle: handle.clone(), principal: Principal::User(proven.user), person, client })
        }
        Err(error) => {
            let failure = match (error, &credential) {
                (LoginError::Busy, _) => Failure::new(StatusCode::TOO_MANY_REQUESTS, error.to_string()),
                // A token's fault in a password's place would show that no User with a password has that name.
                (_, Credential::Password { .. }) => unauthorized(LoginError::Wrong.to_string()),
                (_, Credential::Token { .. }) => unauthorized(error.to_string()),
            };
            handle.tell(move |core| core.frontend.record_failed_login(credential.login(), client, error));
            Err(failure)
        }
    }
}

pub(super) fn describe_session(caller: &Caller) -> Response {
    let (broker, user, person) = (&caller.configuration().broker, caller.principal.name(), &caller.person);
    reply::json(&json!({ "user": user, "person": person, "broker": broker.name, "namespace": broker.namespace }))
}

/// What the console needs in order to send a browser to the provider.
pub(super) fn describe_provider(handle: &Handle) -> Response {
    let configuration = handle.configuration();
    let provider = configuration.broker.oidc.as_ref().map(|oidc| {
        let endpoint = handle.provider.authorization_endpoint(oidc);
        json!({ "authorizationEndpoint": endpoint, "clientId": oidc.client_id, "scope": oidc.scopes.join(" ") })
    });
    reply::json(&json!({ "provider": provider }))
}

/// Trades a password for a session's token, so that the console need not keep the password.
pub(super) fn start_session(caller: &Caller, headers: &HeaderMap) -> Result<Response, Failure> {
    // A session that could renew itself would never end.
    if !headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"Basic ")) {
        return Err(unauthorized("a session starts with a User's name and password"));
    }
    issue_session(caller)
}

pub(super) async fn start_session_by_provider(
    handle: &Handle,
    client: SocketAddr,
    request: Request,
) -> Result<Response, Failure> {
    let oidc = handle.configuration().broker.oidc.clone();
    let oidc = oidc.ok_or_else(|| Failure::not_found("this broker has no OpenID provider"))?;
    let code: AuthorizationCode = input::body(request).await?;
    let token = handle.provider.redeem(&oidc, &code).await.map_err(unauthorized)?;
    let credential = Credential::Token { login: String::new(), token, usage: TokenUse::Console };
    issue_session(&check(handle, client, credential).await?)
}

fn issue_session(caller: &Caller) -> Result<Response, Failure> {
    let Principal::User(user) = &caller.principal else { return Err(unauthorized("a session is for a User")) };
    let now_ms = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let until_ms = now_ms + if user.token_holder.is_some() { TOKEN_SESSION_MS } else { SESSION_MS };
    let claim = claim(user, &caller.person, until_ms, caller.configuration().broker.oidc.as_ref());
    let signature = hmac::sign(&SESSION_KEY, &claim);
    let [login, person, signature] = [user.login.as_bytes(), caller.person.as_bytes(), signature.as_ref()]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
    caller.handle.audit(caller.record(audit::LOGIN, "console"));
    Ok(reply::json(&json!({ "token": format!("{login}.{person}.{until_ms}.{signature}"), "expiresAtMs": until_ms })))
}

/// Returns the session's user and person.
pub(crate) fn resume_session(frontend: &Frontend, token: &str) -> Option<(Arc<User>, String)> {
    let [login, person, until_ms, signature] = token.split('.').collect::<Vec<_>>()[..] else { return None };
    let text = |part| String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (user, person) = (frontend.user(&text(login)?)?, text(person)?);
    let until_ms = until_ms.parse().ok().filter(|until_ms| *until_ms > frontend.now_ms())?;
    let claim = claim(&user, &person, until_ms, frontend.engine().configuration().broker.oidc.as_ref());
    hmac::verify(&SESSION_KEY, &claim, &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
    Some((user, person))
}

/// The bytes that a session's token signs. They include what the login rested on, so a new password, group or provider
/// ends the user's sessions.
fn claim(user: &User, person: &str, until_ms: u64, oidc: Option<&Oidc>) -> Vec<u8> {
    let terms = user.token_holder.as_ref().and(oidc).map(Oidc::terms);
    json!([until_ms, user.id.uid, user.login, user.verifier, user.token_holder, terms, person]).to_string().into_bytes()
}
