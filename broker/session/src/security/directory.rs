//! The users, by login.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::*;
use ring::hmac;
use weir_config::{Configuration, User, Verifier};

use super::crypto::random_bytes;
use super::scram;

/// Checking a password takes about a millisecond, during which no client is served. This keeps that to a quarter of the
/// time. A password that has been right before is recognised at once, and does not count.
const CHECKS_PER_SECOND_MAX: u32 = 250;
/// What a login that does not exist appears to use.
const USUAL_ITERATIONS: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginError {
    Wrong,
    /// Too many passwords were checked this second.
    Busy,
}

struct Account {
    user: Arc<User>,
    /// A keyed hash of the password, once that has been given rightly. It makes the next check quick.
    proven: Option<hmac::Tag>,
}

pub(crate) struct Directory {
    accounts: HashMap<String, Account>,
    key: hmac::Key,
    /// The second in which a password was last checked, and how many were checked in it.
    checked_second: u64,
    checks: u32,
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self {
            accounts: HashMap::new(),
            key: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()),
            checked_second: 0,
            checks: 0,
        }
    }

    pub(crate) fn configure(&mut self, configuration: &Configuration) {
        let account = |user: &User| {
            let unchanged = self.accounts.get(&user.login).filter(|old| old.user.verifier == user.verifier);
            (user.login.clone(), Account { user: Arc::new(user.clone()), proven: unchanged.and_then(|old| old.proven) })
        };
        self.accounts = configuration.users.iter().map(account).collect();
    }

    pub(crate) fn user(&self, login: &str) -> Option<Arc<User>> {
        self.accounts.get(login).map(|account| account.user.clone())
    }

    /// A login that does not exist gets a steady verifier that nothing matches, so that asking reveals nothing.
    pub(crate) fn verifier(&self, login: &str) -> Verifier {
        self.accounts.get(login).map(|account| account.user.verifier.clone()).unwrap_or_else(|| Verifier {
            iterations: USUAL_ITERATIONS,
            salt: BASE64_STANDARD.encode(&hmac::sign(&self.key, login.as_bytes()).as_ref()[..16]),
            stored_key: Default::default(),
            server_key: Default::default(),
        })
    }

    pub(crate) fn check_password(
        &mut self,
        login: &str,
        password: &[u8],
        now_ms: u64,
    ) -> Result<Arc<User>, LoginError> {
        let proves = |proven: hmac::Tag| hmac::verify(&self.key, password, proven.as_ref()).is_ok();
        if let Some(account) = self.accounts.get(login).filter(|account| account.proven.is_some_and(proves)) {
            return Ok(account.user.clone());
        }
        let second = now_ms / 1000;
        if self.checked_second != second {
            (self.checked_second, self.checks) = (second, 0);
        }
        self.checks = self.checks.saturating_add(1);
        if self.checks > CHECKS_PER_SECOND_MAX {
            return Err(LoginError::Busy);
        }
        if !scram::is_password(&self.verifier(login), password) {
            return Err(LoginError::Wrong);
        }
        let account = self.accounts.get_mut(login).ok_or(LoginError::Wrong)?;
        account.proven = Some(hmac::sign(&self.key, password));
        Ok(account.user.clone())
    }
}
