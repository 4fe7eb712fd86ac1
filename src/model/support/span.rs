//! Lengths of time as users write and read them.

use std::time::Duration;

/// A length of time for a message, rounded down, such as `3 hours`.
pub fn show(span: Duration) -> String {
    let seconds = span.as_secs();
    // A unit is used from two of it on, so that rounding never loses half.
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    match units.into_iter().find(|&(length, _)| seconds >= 2 * length) {
        Some((length, name)) => format!("{} {name}", seconds / length),
        None if seconds == 1 => "1 second".into(),
        None => format!("{seconds} seconds"),
    }
}

/// A length of time that DuckDB reads back exactly, such as `36 hours`.
pub fn spell(span: Duration) -> String {
    let seconds = span.as_secs_f64();
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let whole = units.into_iter().find(|&(length, _)| seconds > 0.0 && seconds % length == 0.0);
    let (length, name) = whole.unwrap_or((1.0, "second"));
    format!("{} {name}{}", seconds / length, if seconds == length { "" } else { "s" })
}

/// Refuses text that is a number other than zero, which DuckDB would read as seconds.
pub fn require_unit(text: &str) -> Result<(), String> {
    let has_unit = text.contains(|character: char| character.is_alphabetic() || character == ':');
    if has_unit || !text.contains(|character| matches!(character, '1'..='9')) {
        return Ok(());
    }
    let number = text.trim();
    Err(format!("it must be an interval, and '{number}' has no unit: write '{number} days' or '{number} seconds'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_shown_in_the_largest_unit_that_it_holds_twice() {
        let shown = [0, 1, 119, 120, 7199, 7200, 200_000].map(|seconds| show(Duration::from_secs(seconds)));
        assert_eq!(shown, ["0 seconds", "1 second", "119 seconds", "2 minutes", "119 minutes", "2 hours", "2 days"]);
    }
}
