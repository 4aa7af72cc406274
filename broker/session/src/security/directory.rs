//! The users, by login.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::*;
use ring::hmac;
use weir_config::{Configuration, User, Verifier};

use super::crypto::random_bytes;
use super::scram;

/// Checking a password takes the core about a millisecond, so it spends at most a quarter of its time on that. A
/// password that has been right before costs nothing.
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
    /// A keyed hash of the password, once it has been given.
    proven: Option<hmac::Tag>,
}

pub(crate) struct Directory {
    accounts: HashMap<String, Account>,
    key: hmac::Key,
    checks: (u64, u32),
}

impl Directory {
    pub(crate) fn new() -> Self {
        Self { accounts: HashMap::new(), key: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()), checks: (0, 0) }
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
        self.checks = (second, if self.checks.0 == second { self.checks.1.saturating_add(1) } else { 1 });
        if self.checks.1 > CHECKS_PER_SECOND_MAX {
            return Err(LoginError::Busy);
        }
        let right = scram::is_password(&self.verifier(login), password);
        let account = self.accounts.get_mut(login).filter(|_| right).ok_or(LoginError::Wrong)?;
        account.proven = Some(hmac::sign(&self.key, password));
        Ok(account.user.clone())
    }
}
