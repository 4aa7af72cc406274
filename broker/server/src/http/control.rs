//! The operator's port. Its secret is read anew each time, so that replacing it needs no restart.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use weir_config::{KeyPair, Secret, UPDATE_BYTES_MAX, Update, UpdateError};

use super::caller::Caller;
use super::reply::{Failure, Response, json};
use super::{Request, admin};
use crate::Handle;
use crate::security::{same_secret, tls};

fn read(secret: &Path, name: &str) -> Result<String, String> {
    std::fs::read_to_string(secret.join(name))
        .map_err(|error| format!("cannot read {}: {error}", secret.join(name).display()))
}

pub(super) fn tls(secret: &Path) -> Result<Arc<rustls::ServerConfig>, String> {
    tls::server(&KeyPair { certificate: read(secret, "tls.crt")?, key: Secret::new(read(secret, "tls.key")?) }, None)
}

pub(super) async fn respond(
    handle: &Handle,
    secret: &Path,
    client: SocketAddr,
    request: Request,
) -> Result<Response, Failure> {
    let token = read(secret, "token").map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if token.trim().is_empty() || !given.is_some_and(|given| same_secret(given, token.trim().as_bytes())) {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "the bearer token is missing or wrong"));
    }
    if (request.method(), request.uri().path()) == (&Method::PUT, "/v1/configuration") {
        return configure(handle, request).await;
    }
    admin::route(Caller::in_control(handle, client, request.headers()), request).await
}

async fn configure(handle: &Handle, request: Request) -> Result<Response, Failure> {
    let too_large =
        |_| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a configuration may take {UPDATE_BYTES_MAX} bytes"));
    let body = Limited::new(request.into_body(), UPDATE_BYTES_MAX).collect().await.map_err(too_large)?.to_bytes();
    // The parser's own message can quote a value, which may be a secret.
    let invalid = |error: serde_json::Error| {
        Failure::bad_request(format!(
            "the body is not a valid update, at line {} column {}",
            error.line(),
            error.column()
        ))
    };
    let update: Update = serde_json::from_slice(&body).map_err(invalid)?;
    drop(body);
    handle.configure(update).await.map(|revision| json(&revision)).map_err(|error| {
        let status = if matches!(error, UpdateError::Conflict { .. }) {
            StatusCode::CONFLICT
        } else {
            StatusCode::UNPROCESSABLE_ENTITY
        };
        Failure::new(status, error.to_string())
    })
}
