//! The log of what administrators change.

use http::StatusCode;
use serde::Serialize;

use super::caller::Caller;
use super::reply::{self, Failure, Response};

/// The detail is cut to this length, because a request can name thousands of sequences.
const DETAIL_CHARACTERS_MAX: usize = 4096;

/// Every text is logged quoted and escaped, so that none can forge a line.
pub(super) fn record(caller: &Caller, action: &'static str, outcome: &'static str, detail: &str) {
    let (user, client) = (caller.principal.name(), caller.client);
    let detail = format!("{detail:.DETAIL_CHARACTERS_MAX$}");
    tracing::info!(target: "weir::audit", user, %client, action, outcome, detail, "audit");
}

/// Logs the request before anything changes, in case the broker dies meanwhile, and its outcome after, even if the
/// client has left.
pub(super) async fn audited<T: Serialize, F: Future<Output = Result<T, Failure>> + Send + 'static>(
    caller: Caller,
    action: &'static str,
    request: serde_json::Value,
    change: impl FnOnce(Caller) -> F,
) -> Result<Response, Failure> {
    record(&caller, action, "requested", &words(request));
    let changing = change(caller.clone());
    let finished = tokio::spawn(async move {
        let outcome = changing.await;
        match &outcome {
            Ok(result) => record(&caller, action, "done", &words(serde_json::json!(result))),
            Err(failure) => record(&caller, action, "refused", failure.message()),
        }
        outcome.map(|result| reply::json(&result))
    });
    finished.await.map_err(|error| Failure::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?
}

fn words(value: serde_json::Value) -> String {
    let fields = value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != false);
    let word = |(name, value): (&String, &serde_json::Value)| match value.as_str() {
        Some(text) => format!("{name}={}", weir_config::wording::shell_word(text)),
        None => format!("{name}={value}"),
    };
    fields.map(word).collect::<Vec<_>>().join(" ")
}
