//! The selector language, through the crate's public interface.

use weir_selector::{Selector, Value};

fn message(name: &str) -> Value<'static> {
    match name {
        "yes" => Value::Bool(true),
        "no" => Value::Bool(false),
        "seven" | "größe" | "$_7" | "with-\"quote" => Value::Long(7),
        "least" => Value::Long(i64::MIN),
        "tenth_float" => Value::Float(0.1),
        "tenth" => Value::Double(0.1),
        "nan" => Value::Double(f64::NAN),
        "word" => Value::String("it's".into()),
        "digit" => Value::String("7".into()),
        "binary" => Value::Other,
        _ => Value::Null,
    }
}

fn matches(text: &str) -> bool {
    Selector::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).matches(message)
}

#[track_caller]
fn assert_truth(expected: Option<bool>, selectors: &[&str]) {
    for text in selectors {
        let seen = (matches(text), matches(&format!("NOT ({text})")));
        assert_eq!(seen, (expected == Some(true), expected == Some(false)), "{text}");
    }
}

fn refusal(text: &str) -> String {
    Selector::parse(text).expect_err(text).to_string()
}

fn like(pattern: &str, text: &str) -> bool {
    Selector::parse(&format!("x LIKE {pattern}")).unwrap().matches(|_| Value::String(text.into()))
}

#[test]
fn blank_text_matches_everything() {
    assert!(matches("") && matches(" \t\r\n\u{c}"));
}

#[test]
fn logic_has_three_values() {
    // With false < unknown < true, AND is the lesser of its terms and OR the greater.
    let ranked = [("no", Some(false)), ("absent", None), ("yes", Some(true))];
    for (left_rank, (left, _)) in ranked.iter().enumerate() {
        for (right_rank, (right, _)) in ranked.iter().enumerate() {
            assert_truth(ranked[left_rank.min(right_rank)].1, &[&format!("{left} AND {right}")]);
            assert_truth(ranked[left_rank.max(right_rank)].1, &[&format!("{left} OR {right}")]);
        }
    }
}

#[test]
fn null_makes_every_test_unknown_but_is_null() {
    assert_truth(None, &["absent = 1", "1 <> absent", "absent = absent", "absent + 1 > 0", "-absent < 0"]);
    assert_truth(None, &["absent IN ('a')", "absent NOT IN ('a')", "absent LIKE '%'", "absent NOT LIKE '%'"]);
    assert_truth(None, &["absent BETWEEN 1 AND 2", "absent NOT BETWEEN 1 AND 2", "seven BETWEEN 1 AND absent"]);
    assert_truth(Some(true), &["absent IS NULL", "binary IS NOT NULL", "seven NOT BETWEEN 8 AND absent"]);
}

#[test]
fn unlike_types_compare_false() {
    assert_truth(Some(false), &["digit = 7", "digit <> 7", "digit > 1", "yes = 1", "binary = binary", "seven"]);
    assert_truth(Some(false), &["seven LIKE '7'", "seven IN ('7')", "word > digit", "yes >= yes"]);
    assert_truth(Some(false), &["seven NOT IN ('a')", "seven NOT LIKE 'a'", "yes NOT IN ('a')", "binary NOT LIKE '_'"]);
    assert_truth(Some(false), &["digit BETWEEN 1 AND 9", "digit NOT BETWEEN 1 AND 2"]);
    assert_truth(None, &["digit + 1 = 8", "+digit = '7'"]);
}

#[test]
fn operators_bind_in_the_standard_order() {
    assert_truth(Some(true), &["yes OR yes AND no", "NOT seven = 8", "NOT yes OR yes", "NOT NOT yes"]);
    assert_truth(Some(true), &["1 + 2 * 3 = 7", "(1 + 2) * 3 = 9", "10 - 2 - 1 = 7", "28 / 2 / 2 = 7", "6 - -1 = 7"]);
    assert_truth(Some(true), &["seven BETWEEN 3 + 4 AND 7 AND yes", "(seven > 1) = TRUE", "-seven + 14 = +seven"]);
}

#[test]
fn numbers_are_promoted_as_in_java() {
    assert_truth(
        Some(true),
        &["seven = 7.0", "seven / 2 = 3", "-seven / 2 = -3", "seven / 2.0 = 3.5", "seven % 4 = 3"],
    );
    assert_truth(Some(true), &["tenth_float = 0.1f", "tenth_float <> tenth", "16777217 = 16777216f"]);
    assert_truth(Some(true), &["9007199254740993 > 9007199254740992", "least - 1 > 0", "least / -1 = least"]);
    assert_truth(Some(true), &["nan <> nan", "seven / 0.0 > 1e308", "least % -1 = 0"]);
    assert_truth(Some(false), &["nan = nan", "nan < 1", "nan >= 1"]);
    assert_truth(None, &["seven / 0 = 1", "seven % 0 = 1"]);
}

#[test]
fn literals_are_written_as_in_java() {
    assert_truth(Some(true), &["0x1F = 31", "0x1e+1 = 31", "017 = 15", "7L = 7", "0 = 0l", "0xFFFFFFFFFFFFFFFF = -1"]);
    assert_truth(Some(true), &["1_000 = 1000", "0b1_01 = 5", "0xF_F = 255", "0_7 = 7", "1_0.2_5 = 10.25"]);
    assert_truth(Some(true), &["7. = 7", ".5 = 0.5", "7E3 = 7000", "-57.9e+2 = -5790", "5e-1 = .5D", "09.5 = 9.5"]);
    assert_truth(Some(true), &["least = -9223372036854775808", "word = 'it''s'", "'' = ''", "seven=7AND(yes)"]);
}

#[test]
fn keywords_ignore_case_and_identifiers_do_not() {
    assert_truth(Some(true), &["yes = tRuE aNd SEVEN is null", "größe = $_7", "\"with-\"\"quote\" = 7"]);
    assert_truth(Some(true), &["android IS NULL", "notes IS NULL", "\"and\" IS NULL"]);
}

#[test]
fn in_finds_any_member() {
    assert_truth(Some(true), &["digit IN ('9', '8', '7')", "digit IN ('7', '1', '7')", "digit NOT IN ('77', '')"]);
}

#[test]
fn like_treats_only_its_own_wildcards_as_special() {
    assert!(like("'a.*[b]\\'", "a.*[b]\\") && !like("'a.c'", "abc") && !like("'A'", "a"));
    assert!(like("'a_c'", "a\nc") && like("'_'", "🦀") && !like("'a%a'", "a"));
    assert!(like("'!_%!%!!' ESCAPE '!'", "_x%!") && !like("'!_%' ESCAPE '!'", "ax"));
    assert!(like("'a%%' ESCAPE '%'", "a%") && !like("'a%%' ESCAPE '%'", "ab"));
}

#[test]
fn like_agrees_with_its_definition() {
    fn defined(pattern: &[char], text: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['%', rest @ ..] => (0..=text.len()).any(|skipped| defined(rest, &text[skipped..])),
            [first, rest @ ..] => !text.is_empty() && [text[0], '_'].contains(first) && defined(rest, &text[1..]),
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = |from: &[char]| (0..random.usize(..9)).map(|_| from[random.usize(..from.len())]).collect::<Vec<_>>();
    for _ in 0..20_000 {
        let (pattern, text) = (draw(&['a', 'é', '%', '%', '_']), draw(&['a', 'é', '🦀']));
        let quoted = format!("'{}'", String::from_iter(&pattern));
        assert_eq!(like(&quoted, &String::from_iter(&text)), defined(&pattern, &text), "{quoted} on {text:?}");
    }
}

#[test]
fn like_finishes_on_patterns_that_defeat_backtracking() {
    let text = "a".repeat(200_000);
    assert!(!like(&format!("'{}b%'", "%a".repeat(10_000)), &text));
    assert!(!like(&format!("'%{}b%'", "a".repeat(60_000)), &text));
    let widest = format!("'%{}_b%'", "a_".repeat(63));
    assert!(!like(&widest, &text) && like(&widest, &(text + "b")));
}

#[test]
fn refusal_names_position_and_cause() {
    for (text, expected) in [
        ("a =", "4: expected a value, found the end"),
        ("größe = 'x", "9: the quote is never closed"),
        ("a != 1", "3: unexpected character '!'"),
        ("a == 1", "4: expected a value, found ="),
        ("a = 1 b", "7: expected an operator or the end, found an identifier"),
        ("(a = 1", "7: expected an operator or ), found the end"),
        ("a = NULL", "5: NULL is not a value; write IS NULL or IS NOT NULL"),
        ("a + 1", "1: expected a condition, found a number"),
        ("a AND 'b'", "7: expected a condition, found a string"),
        ("a > 'b'", "5: expected a number, found a string"),
        ("TRUE + 1 = 2", "1: expected a number, found a condition"),
        ("a IN ()", "7: expected a string, found )"),
        ("a IN ('b', 1)", "12: expected a string, found a number"),
        ("a NOT NULL", "7: expected BETWEEN, IN or LIKE, found NULL"),
        ("a BETWEEN 1 OR 2", "13: expected AND, found OR"),
        ("a LIKE 'b' ESCAPE ''", "19: ESCAPE takes exactly one character"),
        ("a LIKE 'b!' ESCAPE '!'", "8: the pattern ends with its escape character"),
        ("a = 9223372036854775808", "5: number out of range"),
        ("a = 1e999", "5: number out of range"),
        ("a = 1_", "5: malformed number"),
        ("a = 1_.5", "5: malformed number"),
        ("a = 0x_1", "5: malformed number"),
        ("a = 09", "5: malformed number"),
        ("a = 1.2.3", "5: malformed number"),
    ] {
        assert_eq!(refusal(text), format!("invalid selector at position {expected}"));
    }
}

#[test]
fn limits_are_exact() {
    assert!(matches(&format!("yes{}", " ".repeat(65_533))));
    assert!(refusal(&format!("yes{}", " ".repeat(65_534))).ends_with("65537: longer than 65536 bytes"));
    assert!(matches(&format!("{}yes{}", "(no OR yes AND yes = ".repeat(100), ")".repeat(100))));
    for opener in ["(", "NOT ", "-", "+"] {
        assert!(refusal(&opener.repeat(101)).ends_with("nested more than 100 deep"));
    }
    assert!(refusal(&format!("a LIKE '%{}%'", "_".repeat(129))).ends_with("longer than 128 characters"));
}

#[test]
fn long_chains_need_no_stack() {
    let check = || {
        assert!(matches(&format!("{}yes", "no OR ".repeat(10_000))));
        assert!(matches(&format!("{}yes", "yes AND ".repeat(8_000))));
        assert!(matches(&format!("{}0 = 30000", "1+".repeat(30_000))));
    };
    std::thread::Builder::new().stack_size(128 * 1024).spawn(check).unwrap().join().unwrap();
}

#[test]
fn arbitrary_text_is_parsed_or_refused() {
    let pieces: Vec<_> =
        "seven word ( ) NOT AND OR IS NULL IN LIKE ESCAPE BETWEEN ' '%_' \" , = < > - / 0 0x 9 . e é \0"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..50_000 {
        let words: Vec<_> = (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let text = words.join(if random.bool() { " " } else { "" });
        match Selector::parse(&text) {
            Ok(selector) => assert_eq!(selector.matches(message), matches(&format!("({text}) = TRUE")), "{text}"),
            Err(error) => assert!(error.to_string().starts_with("invalid selector at position "), "{text}"),
        }
    }
}
