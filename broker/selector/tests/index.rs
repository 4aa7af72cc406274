//! The index gives what evaluating every selector would, and evaluates few.

use std::collections::BTreeMap;

use fastrand::Rng;
use weir_selector::{Fields, Selector, SelectorIndex, Value};

struct Message(BTreeMap<String, Value<'static>>);

impl Fields<'static> for Message {
    fn get(&self, identifier: &str) -> Value<'static> {
        self.0.get(identifier).cloned().unwrap_or(Value::Null)
    }

    fn identifiers(&self, mut visit: impl FnMut(&str)) {
        for identifier in self.0.keys() {
            visit(identifier);
        }
    }
}

/// These include integers that are equal once they are floats or doubles.
const INTEGERS: [i64; 8] = [0, 1, -1, 2, 1 << 24, (1 << 24) + 1, 1 << 53, (1 << 53) + 1];
const TEXTS: [&str; 4] = ["", "1", "a", "ab"];

fn value(random: &mut Rng) -> Value<'static> {
    let integer = random.choice(INTEGERS).unwrap();
    match random.u8(..9) {
        0 | 1 => Value::String(random.choice(TEXTS).unwrap().into()),
        2 => Value::Long(integer),
        3 => Value::Float(integer as f32),
        4 => Value::Double(integer as f64),
        5 => Value::Double(random.choice([0.5, -0.0, f64::NAN, f64::INFINITY]).unwrap()),
        6 => Value::Bool(random.bool()),
        7 => Value::Other,
        _ => Value::Null,
    }
}

fn condition(random: &mut Rng, identifiers: usize, depth: u8) -> String {
    let name = format!("p{}", random.usize(..identifiers));
    let (text, other) = (random.choice(TEXTS).unwrap(), random.choice(TEXTS).unwrap());
    let integer = random.choice(INTEGERS).unwrap();
    let kind = random.u8(..if depth == 0 { 10 } else { 17 });
    let mut term = || condition(random, identifiers, depth - 1);
    match kind {
        0 => format!("{name} = '{text}'"),
        1 => format!("{integer} = {name}"),
        2 => format!("{name} = {integer}.0"),
        3 => format!("{name} = {}", integer > 0),
        4 => name,
        5 => format!("{name} IN ('{text}', '{other}')"),
        6 => format!("{name} NOT IN ('{text}')"),
        7 => format!("{name} <> {integer}"),
        8 => format!("{name} LIKE ('{text}%')"),
        9 => format!("{name} IS NULL"),
        10 => format!("NOT ({})", term()),
        11..14 => format!("({}) AND ({}) AND ({})", term(), term(), term()),
        _ => format!("({}) OR ({})", term(), term()),
    }
}

#[test]
fn index_agrees_with_the_plain_evaluator_while_selectors_come_and_go() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let identifiers = if seed % 2 == 0 { 2 } else { 12 };
        let (mut index, mut plain) = (SelectorIndex::default(), BTreeMap::new());
        for _ in 0..300 {
            let (added, removed, text) = (random.u8(..60), random.u8(..120), condition(random, identifiers, 2));
            let selector = Selector::parse(&text).unwrap();
            index.insert(added, selector.clone());
            plain.insert(added, (selector, text));
            assert_eq!(index.remove(removed).is_some(), plain.remove(&removed).is_some());

            let message = Message((0..identifiers).map(|number| (format!("p{number}"), value(random))).collect());
            let mut selected = Vec::new();
            index.select(&message, &mut selected);
            for (id, (selector, text)) in &plain {
                let expected = usize::from(selector.matches(|name| message.get(name)));
                let times = selected.iter().filter(|found| *found == id).count();
                assert_eq!(times, expected, "seed {seed}: {text} of {:?}", message.0);
            }
            assert!(selected.iter().all(|id| plain.contains_key(id)));
        }
        for id in plain.into_keys() {
            index.remove(id);
        }
        assert_eq!(format!("{index:?}"), format!("{:?}", SelectorIndex::<u8>::default()));
    }
}

#[test]
fn thousands_of_selectors_that_share_a_term_are_told_apart_by_the_other() {
    let mut index = SelectorIndex::default();
    for customer in 0..5000 {
        index.insert(customer, Selector::parse(&format!("type = 'order' AND id = {customer}")).unwrap());
    }
    let message = Message([("type".into(), Value::String("order".into())), ("id".into(), Value::Long(17))].into());
    let mut selected = Vec::new();
    assert_eq!(index.select(&message, &mut selected), 2);
    assert_eq!(selected, [17]);
}
