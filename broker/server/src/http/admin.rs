//! The admin API: who is asking, and for what.

use base64::prelude::*;
use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use weir_config::Action;

use super::reply::{Failure, Response, json};
use super::{Request, listing};
use crate::Handle;
use crate::security::{LoginError, Principal};

pub(super) async fn respond(handle: &Handle, request: Request) -> Result<Response, Failure> {
    let principal = authenticate(handle, request.headers()).await?;
    route(handle, principal, request).await
}

pub(super) async fn route(handle: &Handle, principal: Principal, request: Request) -> Result<Response, Failure> {
    match (request.method(), request.uri().path()) {
        (&Method::GET, "/v1/revision") => Ok(json(&handle.revision().await?)),
        (&Method::GET, "/v1/status") => status(handle, &principal).await,
        (&Method::GET, "/v1/messages") => {
            listing::messages(handle, principal, request.uri().query().unwrap_or_default()).await
        }
        _ => Err(Failure::not_found("the admin API has no such method and path")),
    }
}

async fn authenticate(handle: &Handle, headers: &http::HeaderMap) -> Result<Principal, Failure> {
    let unauthorized = |message| Failure::new(StatusCode::UNAUTHORIZED, message);
    let Some(header) = headers.get(AUTHORIZATION) else {
        let allowed = handle.in_force.borrow().configuration.broker.allow_anonymous;
        return allowed
            .then_some(Principal::Anonymous)
            .ok_or_else(|| unauthorized("log in as a User, with HTTP Basic authentication"));
    };
    let decoded = header
        .as_bytes()
        .strip_prefix(b"Basic ")
        .and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    let checked = handle.call(move |core| {
        let (login, password) = decoded.as_deref().and_then(|text| text.split_once(':')).ok_or(LoginError::Wrong)?;
        core.hub
            .directory
            .check_password(login, password.as_bytes(), core.hub.now_ms)
            .inspect_err(|_| core.hub.counters.failed_logins += 1)
    });
    checked.await?.map(Principal::User).map_err(|error| match error {
        LoginError::Wrong => unauthorized("the user name or password is wrong"),
        LoginError::Busy => Failure::new(StatusCode::TOO_MANY_REQUESTS, "too many logins; try again in a second"),
    })
}

/// A user sees only what its namespace reaches, and of destinations only those that it has some permission on.
async fn status(handle: &Handle, principal: &Principal) -> Result<Response, Failure> {
    let (mut status, configuration) = (handle.status().await?, handle.in_force.borrow().configuration.clone());
    let reaches = |namespace: &str| principal.reaches(&configuration.broker, namespace);
    let knows = |address: &str| {
        [Action::Send, Action::Receive, Action::Browse, Action::Manage]
            .iter()
            .any(|action| principal.is_allowed(*action, address))
    };
    status.destinations.retain(|destination| reaches(&destination.id.namespace) && knows(&destination.address));
    status.quotas.retain(|quota| reaches(&quota.id.namespace));
    status.factories.retain(|factory| reaches(&factory.id.namespace));
    status.bridges.retain(|bridge| reaches(&bridge.id.namespace));
    status.listeners.retain(|listener| reaches(&listener.id.namespace));
    status.events.retain(|event| {
        reaches(event.resource.as_ref().map_or(&configuration.broker.namespace, |resource| &resource.namespace))
    });
    Ok(json(&status))
}
