//! The broker as a client of its OpenID provider.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Request, Uri};
use http_body_util::{BodyExt, Full, Limited};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{sleep, timeout};
use weir_client::http::{Cause, root_cause};
use weir_config::{Oidc, ProviderKeys, is_loopback_host};

use crate::{Handle, Stopped};

/// A key that the provider has withdrawn is taken for at most this long.
const REFRESH: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(5);
/// Anyone can show a token with an unknown key, so this bounds how often the provider is asked.
const FETCH_GAP_MIN: Duration = Duration::from_secs(1);
/// A login waits for two requests, and has ten seconds in all.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
const REPLY_BYTES_MAX: usize = 64 << 10;
const REDEMPTIONS_MAX: usize = 4;

/// What the provider says of itself.
#[derive(Clone, Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
    authorization_endpoint: Option<String>,
    token_endpoint: Option<String>,
}

/// What a browser brings back from the provider.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AuthorizationCode {
    code: String,
    /// Shows that the same browser began the login (RFC 7636).
    verifier: String,
    redirect_uri: String,
}

#[derive(Default)]
struct Known {
    discovery: Option<Discovery>,
    fault: Option<String>,
}

pub(crate) struct Provider {
    known: Mutex<Known>,
    keys_wanted: Arc<Notify>,
    fetched: Notify,
    redemptions: Semaphore,
}

impl Provider {
    pub(crate) fn new(keys_wanted: Arc<Notify>) -> Self {
        Self {
            known: Mutex::default(),
            keys_wanted,
            fetched: Notify::new(),
            redemptions: Semaphore::new(REDEMPTIONS_MAX),
        }
    }

    /// Why the last attempt to fetch the keys failed.
    pub(crate) fn fault(&self) -> Option<String> {
        self.known().fault.clone()
    }

    /// Where a browser logs in.
    pub(crate) fn authorization_endpoint(&self, oidc: &Oidc) -> Option<String> {
        self.discovery(oidc)?.authorization_endpoint.filter(|url| is_private(url))
    }

    /// What is known may still be about an earlier provider, which must not be sent this one's secret.
    fn discovery(&self, oidc: &Oidc) -> Option<Discovery> {
        self.known().discovery.clone().filter(|discovery| discovery.issuer == oidc.issuer)
    }

    /// Returns once the provider has been asked for its keys again.
    pub(crate) async fn refresh(&self) {
        let fetched = self.fetched.notified();
        self.keys_wanted.notify_one();
        _ = timeout(FETCH_GAP_MIN + 2 * REQUEST_TIMEOUT, fetched).await;
    }

    /// Trades the code for an ID token.
    pub(crate) async fn redeem(&self, oidc: &Oidc, code: &AuthorizationCode) -> Result<String, String> {
        let _turn = self.redemptions.try_acquire().map_err(|_| "too many logins; try again in a second")?;
        let endpoint = self.discovery(oidc).and_then(|discovery| discovery.token_endpoint);
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code.code),
            ("code_verifier", &code.verifier),
            ("redirect_uri", &code.redirect_uri),
            ("client_id", &oidc.client_id),
        ];
        let secret = oidc.client_secret.as_ref().map(|secret| ("client_secret", secret.expose()));
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).extend_pairs(secret).finish();
        let reply = ask(oidc, &endpoint.ok_or("the provider has not been reached")?, Some(form)).await?;
        reply["id_token"].as_str().map(Into::into).ok_or_else(|| "the provider gave no ID token".into())
    }

    /// Fetches the keys for as long as the broker runs. They are stored, so that they outlast an outage of the provider.
    pub(crate) async fn keep_keys(handle: Handle) {
        while let Ok(handle) = handle.next_leadership().await {
            tokio::select! {
                () = handle.leadership_lost() => {}
                Err(Stopped) = handle.provider.keep_keys_while_leading(&handle) => handle.leadership_lost().await,
            }
        }
    }

    async fn keep_keys_while_leading(&self, handle: &Handle) -> Result<(), Stopped> {
        let mut in_force = handle.in_force.clone();
        loop {
            let settings = handle.configuration().broker.oidc.clone();
            let mut wait = REFRESH;
            if let Some(oidc) = &settings {
                let fault = self.fetch_keys(handle, oidc).await?.err();
                if let Some(fault) = &fault {
                    wait = RETRY;
                    if self.fault().is_none() {
                        handle.announce(true, "ProviderUnreachable", format!("{fault}; the known keys stay in use"));
                    }
                }
                self.known().fault = fault;
                handle.call(|core| core.frontend.handle_provider_keys()).await?;
                self.fetched.notify_waiters();
                sleep(FETCH_GAP_MIN).await;
            } else {
                *self.known() = Known::default();
            }
            tokio::select! {
                () = sleep(wait) => {}
                () = self.keys_wanted.notified() => {}
                _ = in_force.wait_for(|now| now.configuration.broker.oidc != settings) => {}
            }
        }
    }

    async fn fetch_keys(&self, handle: &Handle, oidc: &Oidc) -> Result<Result<(), String>, Stopped> {
        let (discovery, keys) = match discover(oidc).await {
            Ok(found) => found,
            Err(fault) => return Ok(Err(fault)),
        };
        self.known().discovery = Some(discovery);
        let stored = ProviderKeys { issuer: oidc.issuer.clone(), keys: keys.to_string() };
        handle.write_note(ProviderKeys::NOTE, Some(&stored)).await.map(Ok)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn discover(oidc: &Oidc) -> Result<(Discovery, Value), String> {
    let url = format!("{}/.well-known/openid-configuration", oidc.issuer.trim_end_matches('/'));
    let discovery: Discovery =
        serde_json::from_value(ask(oidc, &url, None).await?).map_err(|error| format!("{url}: {error}"))?;
    if discovery.issuer != oidc.issuer {
        return Err(format!("the provider calls itself {:.200?}, and spec.oidc.issuer must be that", discovery.issuer));
    }
    let keys = ask(oidc, &discovery.jwks_uri, None).await?;
    if keys["keys"].as_array().is_none_or(Vec::is_empty) {
        return Err("the provider has published no keys".into());
    }
    Ok((discovery, keys))
}

fn is_private(url: &str) -> bool {
    let url: Uri = url.parse().unwrap_or_default();
    url.scheme_str() == Some("https") || (url.scheme_str() == Some("http") && url.host().is_some_and(is_loopback_host))
}

/// Gets JSON, or posts a form for it.
async fn ask(oidc: &Oidc, url: &str, form: Option<String>) -> Result<Value, String> {
    if !is_private(url) {
        return Err(format!("the provider names {url:.200?}, which is not https"));
    }
    let exchange = async {
        let request = match form {
            Some(_) => Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded"),
            None => Request::get(url),
        };
        let request = request.header(ACCEPT, "application/json").body(Full::<Bytes>::from(form.unwrap_or_default()))?;
        let response = weir_client::http::client(oidc.authority.as_deref())?.request(request).await?;
        let (status, body) = (response.status(), Limited::new(response.into_body(), REPLY_BYTES_MAX).collect().await?);
        let reply: Result<Value, _> = serde_json::from_slice(&body.to_bytes());
        if !status.is_success() {
            let said =
                reply.unwrap_or_default()["error"].as_str().map(|it| format!(" ({it:.100})")).unwrap_or_default();
            return Err(format!("it answered {status}{said}").into());
        }
        Ok::<_, Cause>(reply.map_err(|_| "its answer is not JSON")?)
    };
    match timeout(REQUEST_TIMEOUT, exchange).await {
        Ok(reply) => reply.map_err(|cause| format!("{url:.200}: {}", root_cause(&*cause))),
        Err(_) => Err(format!("{url:.200}: no answer in {REQUEST_TIMEOUT:?}")),
    }
}
