//! Single values, from the way resources write them to the way the broker takes them.

use http::Uri;
use weir_config::{ADDRESS_BYTES_MAX, Limits, PATTERN_SUBSCRIPTIONS_PREFIX, TEMPORARY_PREFIX, Thresholds, pattern};

use super::Fault;
use crate::{ByteSize, Duration};

pub(super) fn bytes(size: &ByteSize, field: &str) -> Result<i64, Fault> {
    size.bytes().map_err(|cause| Fault::invalid(field, cause))
}

pub(super) fn milliseconds(duration: &Duration, field: &str) -> Result<u64, Fault> {
    duration.milliseconds().map_err(|cause| Fault::invalid(field, cause))
}

pub(super) fn optional_milliseconds(duration: Option<&Duration>, field: &str) -> Result<Option<u64>, Fault> {
    duration.map(|duration| milliseconds(duration, field)).transpose()
}

pub(super) fn positive_milliseconds(duration: &Duration, field: &str) -> Result<u64, Fault> {
    match milliseconds(duration, field)? {
        0 => Err(Fault::invalid(field, "must be longer than 0s")),
        milliseconds => Ok(milliseconds),
    }
}

/// `None` for -1, which means unlimited.
pub(super) fn bounded<T: TryFrom<i64>>(value: i64) -> Option<T> {
    T::try_from(value).ok()
}

/// Checks a maximum and its thresholds, each of which may be -1.
pub(super) fn limits([maximum, high, low]: [i64; 3], paging_enabled: bool, field: &str) -> Result<Limits, Fault> {
    let fault = |leaf, message: String| Err(Fault::new("InvalidThresholds", format!("{field}.{leaf}"), message));
    let maximum = bounded::<u64>(maximum);
    let thresholds = match (bounded::<u64>(high), bounded::<u64>(low)) {
        (None, None) => None,
        (Some(high), None) => return fault("thresholdLow", format!("must be set, because thresholdHigh is {high}")),
        (None, Some(low)) => return fault("thresholdHigh", format!("must be set, because thresholdLow is {low}")),
        (Some(high), Some(low)) if low >= high => {
            return fault("thresholdLow", format!("{low} must be below thresholdHigh, which is {high}"));
        }
        (Some(high), Some(low)) => match maximum {
            Some(maximum) if high > maximum => {
                return fault("thresholdHigh", format!("{high} must not be above maximum, which is {maximum}"));
            }
            _ => Some(Thresholds { high, low }),
        },
    };
    Ok(Limits { maximum, thresholds, paging_enabled })
}

/// Checks an address on a Weir broker.
pub(super) fn address(address: &str, field: &str) -> Result<(), Fault> {
    let cause = if address.is_empty() || address.len() > ADDRESS_BYTES_MAX {
        format!("must be 1 to {ADDRESS_BYTES_MAX} bytes long")
    } else if address.starts_with(TEMPORARY_PREFIX) {
        format!("must not start with {TEMPORARY_PREFIX}, which marks temporary destinations")
    } else if address.starts_with(PATTERN_SUBSCRIPTIONS_PREFIX) {
        format!(
            "must not start with {PATTERN_SUBSCRIPTIONS_PREFIX}, which marks the topics that hold subscriptions to patterns"
        )
    } else if address.contains(char::is_control) {
        "must not hold control characters".into()
    } else {
        return Ok(());
    };
    Err(Fault::invalid(field, cause))
}

/// Checks a pattern, and returns its one spelling.
pub(super) fn pattern(text: &str, field: &str) -> Result<String, Fault> {
    address(text, field)?;
    pattern::parse(text)
        .map_err(|error| Fault::new("InvalidPattern", field, format!("{text:?} is not a pattern: {error}")))
}

pub(super) fn selector(selector: &str, field: &str) -> Result<String, Fault> {
    if selector.trim().is_empty() {
        return Ok(String::new());
    }
    weir_selector::Selector::parse(selector)
        .map_err(|error| Fault::new("InvalidSelector", field, error.to_string()))?;
    Ok(selector.into())
}

/// Checks a URL whose scheme is `plain`, or that with an `s`, and says whether it is the latter.
pub(super) fn url_is_secure(url: &str, plain: &str, field: &str) -> Result<bool, Fault> {
    // The URL is not quoted, in case it holds a password.
    let fault = |cause: &str| Fault::invalid(field, cause);
    let uri: Uri = url.parse().map_err(|error| fault(&format!("is not a URL: {error}")))?;
    let authority = uri.authority().filter(|it| !it.host().is_empty()).ok_or_else(|| fault("has no host"))?;
    if authority.as_str().contains('@') {
        return Err(fault("must not hold credentials"));
    }
    if authority.as_str() != authority.host() && authority.port_u16().is_none_or(|port| port == 0) {
        return Err(fault("has a port that is not between 1 and 65535"));
    }
    match uri.scheme_str().and_then(|scheme| scheme.strip_prefix(plain)) {
        Some("") => Ok(false),
        Some("s") => Ok(true),
        _ => Err(fault(&format!("must start with {plain}:// or {plain}s://"))),
    }
}

/// Like [`url_is_secure`], for a URL that may do without TLS only on this machine.
pub(super) fn require_private_url(url: &str, plain: &str, field: &str) -> Result<bool, Fault> {
    let is_secure = url_is_secure(url, plain, field)?;
    let parsed: http::Uri = url.parse().unwrap_or_default();
    if !is_secure && !parsed.host().is_some_and(weir_config::is_loopback_host) {
        return Err(Fault::invalid(field, format!("must start with {plain}s://, because credentials go there")));
    }
    Ok(is_secure)
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
