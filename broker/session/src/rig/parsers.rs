//! Parsers that a fuzzer would hardly reach through AMQP frames.

use weir_config::Configuration;

use super::samples::user;
use crate::security::{Directory, Scram};

/// Whether a client's first SCRAM message and its last log in, with the server's nonce of the example in RFC 7677.
pub fn scram(first: &[u8], last: &[u8]) -> bool {
    let mut directory = Directory::new();
    directory.configure(&Configuration { users: vec![user("user", &[])], ..Configuration::default() }, None);
    Scram::start(first, "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0", |login| directory.verifier(login))
        .is_some_and(|(scram, _)| scram.finish(last).is_some())
}
