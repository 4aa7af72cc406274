//! Figures as people read them, in the broker's diagnoses and on the command line.

/// Formats a number with commas between the thousands.
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let mut text = String::new();
    for (at, digit) in digits.char_indices() {
        if at > 0 && (digits.len() - at).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 message`, `2,000 messages`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn bytes(value: u64) -> String {
    let power = value.max(1).ilog(1024);
    match ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize] {
        "B" => format!("{value} B"),
        unit => format!("{:.1} {unit}", value as f64 / 1024_f64.powi(power as i32)),
    }
}

/// Formats a duration in its two largest units.
pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds}ms"),
        seconds @ 1..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// Quotes text as one word of a POSIX shell, so that a suggested command is safe to paste.
pub fn shell_word(text: &str) -> String {
    let plain = |character: char| character.is_ascii_alphanumeric() || "-_./:".contains(character);
    if !text.is_empty() && text.chars().all(plain) { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_change_unit_at_the_boundary() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0, 1023, 1024, u64::MAX].map(bytes), ["0 B", "1023 B", "1.0 KiB", "16.0 EiB"]);
        assert_eq!(
            [999, 59_999, 60_000, 3_660_000, 90_000_000].map(duration),
            ["999ms", "59s", "1m0s", "1h1m", "1d1h"]
        );
    }

    #[test]
    fn shell_word_leaves_nothing_to_expand() {
        assert_eq!(["jms/Orders", "$(id)", "it's", ""].map(shell_word), ["jms/Orders", "'$(id)'", r"'it'\''s'", "''"]);
    }
}
