//! The parsers that no AMQP frame reaches, for fuzzing. Each returns whether it made something of its input.

use http::Uri;

use super::{Rig, user};
use crate::http::{has_valid_query, resume_session};
use crate::security::tls::subject_common_name;
use crate::security::{Directory, Scram};

/// A client's first SCRAM message and its last, for a server whose nonce is that of the example in RFC 7677.
pub fn scram(first: &[u8], last: &[u8]) -> bool {
    let mut directory = Directory::new();
    directory.configure(&weir_config::Configuration { users: vec![user("user", &[])], ..Default::default() });
    Scram::start(first, &directory, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0")
        .is_some_and(|(scram, _)| scram.finish(last).is_some())
}

/// The contents of a certificate's subject, in DER.
pub fn subject(der: &[u8]) -> bool {
    subject_common_name(der).is_some()
}

/// The path and query of a request to the admin API.
pub fn query(target: &[u8]) -> bool {
    Uri::try_from(target).is_ok_and(|uri| has_valid_query(&uri))
}

/// A token of the console.
pub fn session_token(rig: &Rig, token: &str) -> bool {
    rig.with_core(|core| resume_session(&core.hub, token)).is_some()
}
