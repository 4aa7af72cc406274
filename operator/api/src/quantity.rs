//! Sizes as Kubernetes writes them. They are kept as written, so that a bad one faults its resource and no other.

use std::{borrow::Cow, fmt};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An integer, or a number with a suffix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Quantity {
    Integer(i64),
    Text(Box<str>),
}

impl Quantity {
    /// The value, if it is whole and fits.
    pub fn whole(&self) -> Result<i64, String> {
        match self {
            Self::Integer(value) => Ok(*value),
            Self::Text(text) => parse(text).map_err(|cause| format!("{text:?} {cause}")),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

/// A whole number of bytes, or -1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ByteSize(pub Quantity);

impl ByteSize {
    pub fn bytes(&self) -> Result<i64, String> {
        match self.0.whole()? {
            bytes if bytes < -1 => Err(format!("{bytes} is below -1")),
            bytes => Ok(bytes),
        }
    }
}

impl From<i64> for ByteSize {
    fn from(bytes: i64) -> Self {
        Self(Quantity::Integer(bytes))
    }
}

impl JsonSchema for ByteSize {
    fn schema_name() -> Cow<'static, str> {
        "ByteSize".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [{
                "rule": "type(self) == int ? self >= -1 : \
                         self.matches('^(-1|[0-9]+|[0-9]+([.][0-9]+)?([kMGTPE]|[KMGTPE]i|e[0-9][0-9]?))$')",
                "message": "must be -1 or a whole number of bytes, such as 65536, 64Ki or 1Gi",
            }],
        })
    }
}

fn parse(text: &str) -> Result<i64, &'static str> {
    const MALFORMED: &str = "is not a size such as 65536, 64Ki or 1Gi";
    const TOO_LARGE: &str = "is more than 9223372036854775807";
    if text == "-1" {
        return Ok(-1);
    }
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power = |letters: [&str; 6]| letters.iter().position(|known| *known == suffix).map(|index| index as u32 + 1);
    let multiplier = if suffix.is_empty() {
        1
    } else if let Some(power) = power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        1024_u128.pow(power)
    } else if let Some(power) = power(["k", "M", "G", "T", "P", "E"]) {
        1000_u128.pow(power)
    } else {
        let exponent = suffix.strip_prefix('e').and_then(|digits| digits.parse().ok()).ok_or(MALFORMED)?;
        10_u128.checked_pow(exponent).ok_or(TOO_LARGE)?
    };
    match scale(number, multiplier) {
        Ok(value) => i64::try_from(value).map_err(|_| TOO_LARGE),
        Err(ScaleError::Malformed) => Err(MALFORMED),
        Err(ScaleError::TooLarge) => Err(TOO_LARGE),
        Err(ScaleError::Fractional) => Err("is not a whole number of bytes"),
    }
}

pub(crate) enum ScaleError {
    Malformed,
    TooLarge,
    Fractional,
}

/// The decimal `number` times `multiplier`, exactly.
pub(crate) fn scale(number: &str, multiplier: u128) -> Result<u128, ScaleError> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(ScaleError::Malformed);
    }
    let fraction = fraction.trim_end_matches('0');
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| ScaleError::TooLarge)?;
    let scaled = digits.checked_mul(multiplier).ok_or(ScaleError::TooLarge)?;
    let divisor = u32::try_from(fraction.len()).ok().and_then(|places| 10_u128.checked_pow(places));
    divisor.filter(|divisor| scaled % divisor == 0).map(|divisor| scaled / divisor).ok_or(ScaleError::Fractional)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_sizes_are_read_exactly() {
        for (text, bytes) in [
            ("0", 0),
            ("-1", -1),
            ("64Mi", 64 << 20),
            ("1.5Gi", 3 << 29),
            ("2k", 2000),
            ("1e3", 1000),
            ("7Ei", 7 << 60),
            ("9223372036854775807", i64::MAX),
        ] {
            assert_eq!(parse(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn fractions_overflows_and_unknown_suffixes_are_refused() {
        for text in ["", "100m", "0.5", "1.0001k", "8Ei", "9223372036854775808", "1e99", "1MB", "-2", "Mi", "1.2.3k"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
