//! AMQP values as JSON for an endpoint. A value is converted whole and in its order, or not at all. The admin API has a
//! conversion of its own, which shows a person as much as it can and cuts off the rest.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use weir_amqp::codec::{DEPTH_MAX, Item};
use weir_amqp::message::jms;

const OUTPUT_BYTES_MAX: usize = 8 << 20;

/// Appends the value, which is part of `input_bytes` of AMQP. `None` is a value that is malformed, too deep or too long.
pub(crate) fn write(item: Item<'_>, input_bytes: usize, output: &mut Vec<u8>) -> Option<()> {
    // The output is limited relative to the input, because the members of an array may take no bytes of AMQP. The limit
    // leaves room for any other value, and for one full array.
    let bytes_max = OUTPUT_BYTES_MAX.min(16 * input_bytes + 8192);
    write_within(item, DEPTH_MAX, bytes_max, output)
}

/// A value that has no members, as text. JSON has it in quotes, unless it is a boolean or a finite number.
pub(crate) fn text(item: Item<'_>) -> Option<String> {
    Some(match item {
        Item::Bool(value) => value.to_string(),
        Item::ULong(value) => value.to_string(),
        Item::Float(value) => format!("{value:?}"),
        Item::Double(value) => format!("{value:?}"),
        Item::Char(value) => char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER).into(),
        Item::Uuid(bytes) => jms::uuid(bytes),
        Item::Binary(bytes) | Item::Decimal(bytes) => BASE64_STANDARD.encode(bytes),
        Item::String(text) | Item::Symbol(text) => text.into(),
        _ => item.integer()?.to_string(),
    })
}

fn write_within(item: Item<'_>, depth: u32, bytes_max: usize, output: &mut Vec<u8>) -> Option<()> {
    if output.len() > bytes_max {
        return None;
    }
    match item {
        Item::Null => output.extend(b"null"),
        Item::Described(described) => write_within(described.value().ok()?, depth.checked_sub(1)?, bytes_max, output)?,
        Item::List(members) | Item::Array(members) => {
            output.push(b'[');
            for (index, member) in members.enumerate() {
                if index > 0 {
                    output.push(b',');
                }
                write_within(member.ok()?, depth.checked_sub(1)?, bytes_max, output)?;
            }
            output.push(b']');
        }
        Item::Map(mut members) => {
            output.push(b'{');
            let start = output.len();
            while let Some(key) = members.next() {
                if output.len() > start {
                    output.push(b',');
                }
                serde_json::to_writer(&mut *output, &text(key.ok()?)?).ok()?;
                output.push(b':');
                write_within(members.next()?.ok()?, depth.checked_sub(1)?, bytes_max, output)?;
            }
            output.push(b'}');
        }
        _ if is_bare(item) => output.extend(text(item)?.as_bytes()),
        _ => serde_json::to_writer(output, &text(item)?).ok()?,
    }
    Some(())
}

fn is_bare(item: Item<'_>) -> bool {
    match item {
        Item::Bool(_) | Item::ULong(_) => true,
        Item::Float(value) => value.is_finite(),
        Item::Double(value) => value.is_finite(),
        _ => item.integer().is_some(),
    }
}

#[cfg(test)]
mod tests {
    use weir_amqp::codec::{Encoded, Writer};

    use super::*;

    fn json(value: &Encoded) -> Option<String> {
        let mut output = Vec::new();
        write(value.item(), value.bytes().len(), &mut output).map(|()| String::from_utf8(output).unwrap())
    }

    #[test]
    fn what_json_has_no_form_for_becomes_a_string() {
        let entries =
            |map: &mut Writer<'_>| _ = map.int(1).double(f64::NAN).string("\"").binary(b"hi").bool(true).double(1e300);
        assert_eq!(
            json(&Encoded::new(|writer| writer.map(entries))).unwrap(),
            r#"{"1":"NaN","\"":"aGk=","true":1e300}"#
        );
    }

    #[test]
    fn value_that_is_too_deep_or_would_swell_has_no_json() {
        let deep =
            (0..40).fold(Encoded::default(), |inner, _| Encoded::new(|w| w.list(|list| _ = list.raw(inner.bytes()))));
        let thousand_nulls = [0xf0, 0, 0, 0, 5, 0, 0, 3, 232, 0x40];
        let swelling =
            Encoded::new(|writer| writer.list(|list| (0..10_000).for_each(|_| _ = list.raw(&thousand_nulls))));
        assert_eq!((json(&deep), json(&swelling)), (None, None));
    }
}
