//! Keeps other sites' pages from using a visitor's browser to reach the admin API.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN, USER_AGENT};
use http::uri::Authority;
use http::{HeaderMap, StatusCode};

use super::reply::Failure;

/// No stranger can make a name with one of these endings resolve.
const PRIVATE_SUFFIXES: [&str; 4] = [".localhost", ".svc", ".cluster.local", ".internal"];

fn text(headers: &HeaderMap, name: impl http::header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Refuses a request from another site's page. Only browsers send these headers, so a request without them passes.
pub(super) fn check_origin(headers: &HeaderMap) -> Result<(), Failure> {
    let own = match (text(headers, "sec-fetch-site"), text(headers, ORIGIN)) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, HOST)),
        (None, None) => true,
    };
    if own { Ok(()) } else { Err(Failure::forbidden("requests from another site's page are refused")) }
}

/// A site can point its own name at the broker, and its page is then of the same origin. It has no credentials, so
/// only anonymous use is at risk.
pub(super) fn check_anonymous_host(headers: &HeaderMap) -> Result<(), Failure> {
    let from_browser =
        headers.contains_key(ORIGIN) || text(headers, USER_AGENT).is_some_and(|agent| agent.starts_with("Mozilla/"));
    let is_private = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.parse::<IpAddr>().is_ok()
            || !host.contains('.')
            || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
    };
    if from_browser && !text(headers, HOST).and_then(|host| host.parse().ok()).is_some_and(is_private) {
        let message = "a browser must log in as a User when it reaches the broker by a public host name";
        return Err(Failure::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok(())
}
