//! The parsers that no AMQP frame reaches, for fuzzing. Each returns whether it made something of its input.

use http::Uri;
use weir_session::Frontend;

use crate::http::{has_valid_query, resume_session};
use crate::security::tls::subject_common_name;

/// The contents of a certificate's subject, in DER.
pub fn subject(der: &[u8]) -> bool {
    subject_common_name(der).is_some()
}

/// The path and query of a request to the admin API.
pub fn query(target: &[u8]) -> bool {
    Uri::try_from(target).is_ok_and(|uri| has_valid_query(&uri))
}

/// A token of the console.
pub fn session_token(frontend: &Frontend, token: &str) -> bool {
    resume_session(frontend, token).is_some()
}
