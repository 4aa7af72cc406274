//! The annotations and application properties by which a message tells the broker what to do with it. One that cannot
//! be obeyed is refused, because its sender would otherwise never learn that it had no effect.

use weir_amqp::codec::Item;
use weir_amqp::message::{Head, jms};
use weir_amqp::{Error, condition};
use weir_engine::{DEDUPLICATION_ID, REDELIVERY_LIMIT};

const MILLISECONDS: &str = "a whole number of milliseconds, as an integer or a timestamp";

pub(super) fn check_directives(head: &Head<'_>) -> Result<(), Error> {
    let is_integer = |item: Item<'_>| item.integer().is_some();
    let is_count = |item: Item<'_>| item.integer().is_some_and(|count| u32::try_from(count).is_ok());
    check(jms::DELIVERY_TIME, head.annotation(jms::DELIVERY_TIME), is_integer, MILLISECONDS)?;
    check(jms::DELIVERY_DELAY, head.annotation(jms::DELIVERY_DELAY), is_integer, MILLISECONDS)?;
    let is_id = |item: Item<'_>| {
        is_integer(item)
            || matches!(item, Item::String(_) | Item::Symbol(_) | Item::Binary(_) | Item::Uuid(_) | Item::ULong(_))
    };
    check(
        DEDUPLICATION_ID,
        head.application_property(DEDUPLICATION_ID),
        is_id,
        "a string, an integer, a uuid or binary",
    )?;
    check(REDELIVERY_LIMIT, head.application_property(REDELIVERY_LIMIT), is_count, "an integer from 0 to 4294967295")
}

fn check(name: &str, value: Option<Item<'_>>, is_valid: impl Fn(Item<'_>) -> bool, wanted: &str) -> Result<(), Error> {
    let found = match value {
        None | Some(Item::Null) => return Ok(()),
        Some(value) if is_valid(value) => return Ok(()),
        Some(Item::String(_) | Item::Symbol(_)) => "a string",
        Some(Item::Float(_) | Item::Double(_) | Item::Decimal(_)) => "a floating-point number",
        Some(_) => "the value given",
    };
    Err(Error::new(condition::INVALID_FIELD, format!("{name} must be {wanted}, not {found}")))
}
