//! Durations as Kubernetes writes them. They are kept as written, so that a bad one faults its resource and no other.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::quantity::{ScaleError, scale};

/// Ten years, so that a deadline never overflows a clock.
const MILLISECONDS_MAX: u128 = 87_600 * 3_600_000;
const UNITS: [(&str, u128); 4] = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)];
const RULE: &str = "self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$')";

/// Text such as `10ms` or `1m30s`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Duration(Box<str>);

impl Duration {
    pub fn milliseconds(&self) -> Result<u64, String> {
        parse(&self.0).map_err(|cause| format!("{:?} {cause}", self.0))
    }
}

impl From<&str> for Duration {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": RULE,
                "message": "must be a duration in ms, s, m or h, such as 10ms or 1m30s",
            }],
        })
    }
}

/// A duration, or `Never`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DurationOrNever(pub Duration);

impl DurationOrNever {
    /// `None` is never.
    pub fn duration(&self) -> Option<&Duration> {
        Some(&self.0).filter(|it| &*it.0 != "Never")
    }
}

impl JsonSchema for DurationOrNever {
    fn schema_name() -> Cow<'static, str> {
        "DurationOrNever".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 32,
            "x-kubernetes-validations": [{
                "rule": format!("self == 'Never' || {RULE}"),
                "message": "must be Never, or a duration in ms, s, m or h, such as 10ms or 1m30s",
            }],
        })
    }
}

fn parse(text: &str) -> Result<u64, &'static str> {
    const MALFORMED: &str = "is not a duration such as 10ms or 1m30s";
    const TOO_LONG: &str = "is longer than 87600h";
    let (mut rest, mut total) = (text, 0_u128);
    loop {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic).ok_or(MALFORMED)?);
        let (unit, multiplier) = UNITS.into_iter().find(|(unit, _)| tail.starts_with(unit)).ok_or(MALFORMED)?;
        total = total.saturating_add(scale(number, multiplier).map_err(|error| match error {
            ScaleError::Malformed => MALFORMED,
            ScaleError::TooLarge => TOO_LONG,
            ScaleError::Fractional => "is not a whole number of milliseconds",
        })?);
        rest = &tail[unit.len()..];
        if rest.is_empty() {
            return if total > MILLISECONDS_MAX { Err(TOO_LONG) } else { Ok(total as u64) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_add_up() {
        for (text, milliseconds) in [("0s", 0), ("10ms", 10), ("1m30s", 90_000), ("1.5h", 5_400_000), ("1m1ms", 60_001)]
        {
            assert_eq!(parse(text), Ok(milliseconds), "{text}");
        }
    }

    #[test]
    fn bare_numbers_fractions_and_ages_are_refused() {
        for text in ["", "5", "s", "-1s", "1d", "1s5", "0.5ms", "87601h", "1 s", "1é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
