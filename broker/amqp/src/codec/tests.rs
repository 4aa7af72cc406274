use super::*;

fn read(bytes: &[u8]) -> Result<Item<'_>, DecodeError> {
    let item = Reader::new(bytes).item()?;
    item.validate()?;
    Ok(item)
}

#[test]
fn short_encodings_keep_their_sign() {
    assert_eq!(read(&[0x54, 0xff]), Ok(Item::Int(-1)));
    assert_eq!(read(&[0x55, 0x80]), Ok(Item::Long(-128)));
    assert_eq!(read(&[0x52, 0xff]), Ok(Item::UInt(255)));
    assert_eq!(read(&[0x44]), Ok(Item::ULong(0)));
}

#[test]
fn composite_leaves_off_trailing_nulls() {
    let value = Encoded::new(|writer| {
        writer.composite(0x17, |fields| {
            fields.null().uint(7).null().flag(false);
        })
    });
    assert_eq!(value.bytes(), [0, 0x53, 0x17, 0xd0, 0, 0, 0, 7, 0, 0, 0, 2, 0x40, 0x52, 7]);
}

#[test]
fn descriptor_may_be_a_name() {
    let bytes = [b"\x00\xa3\x12amqp:accepted:list".as_slice(), &[0x45]].concat();
    assert!(matches!(read(&bytes), Ok(Item::Described(Described { code: 0x24, .. }))));
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| {
        (0..depth).fold(Encoded::default(), |inner, _| {
            Encoded::new(|writer| {
                writer.list(|list| {
                    list.raw(inner.bytes());
                })
            })
        })
    };
    assert!(read(nested(DEPTH_MAX).bytes()).is_ok());
    assert_eq!(read(nested(DEPTH_MAX + 1).bytes()), Err(DecodeError::TooDeep));
    assert_eq!(read(&[0; 100_000]), Err(DecodeError::TooDeep));
}

#[test]
fn count_on_the_wire_asks_for_no_work() {
    assert_eq!(read(&[0xd0, 0, 0, 0, 4, 0xff, 0xff, 0xff, 0xff]), Err(DecodeError::Truncated));
    assert!(read(&[0xf0, 0, 0, 0, 5, 0xff, 0xff, 0xff, 0xff, 0x40]).is_err());
}

/// The fuzz targets bound the time. This shows that the short cut still finds a bad element.
#[test]
fn array_of_empty_values_is_judged_by_its_first() {
    assert!(read(&[0xf0, 0, 0, 0, 5, 0, 0, 4, 0, 0x40]).is_ok());
    assert_eq!(read(&[0xe0, 2, 9, 0x4f]), Err(DecodeError::UnknownType(0x4f)));
}
