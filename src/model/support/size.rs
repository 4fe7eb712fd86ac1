//! Byte counts as users write and read them.

pub const KB: u64 = 1000;
pub const MB: u64 = 1000 * KB;
pub const MIB: u64 = 1 << 20;

/// The spellings of one power of 1000, and of that power of 1024.
struct SizeUnit {
    letter: &'static str,
    word: &'static str,
    binary: &'static str,
}

/// From the first power on.
const UNITS: [SizeUnit; 5] = [
    SizeUnit { letter: "k", word: "kilobyte", binary: "kib" },
    SizeUnit { letter: "m", word: "megabyte", binary: "mib" },
    SizeUnit { letter: "g", word: "gigabyte", binary: "gib" },
    SizeUnit { letter: "t", word: "terabyte", binary: "tib" },
    SizeUnit { letter: "p", word: "petabyte", binary: "pib" },
];

/// Reads `10485760`, `10MB` or `1.5 GiB`, with DuckDB's units. The error says what is wrong with the text.
pub fn parse(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic);
    let unreadable = || format!("cannot read '{text}' as a size: write bytes, or a number and a unit such as '10MB'");
    let factor = bytes_in_unit(&lower[number.len()..]).ok_or_else(unreadable)?;
    let number = number.trim_end();
    let amount = number.parse::<f64>().ok().filter(|amount| amount.is_finite()).ok_or_else(unreadable)?;
    if amount < 0.0 {
        return Err(format!("a size cannot be negative, and '{text}' is"));
    }
    // Whole numbers stay exact beyond 2^53; the cast of a float saturates.
    let bytes = match number.parse::<u64>() {
        Ok(whole) => whole.saturating_mul(factor),
        Err(_) => (amount * factor as f64).round() as u64,
    };
    if bytes > i64::MAX as u64 {
        return Err(format!("'{text}' is too large a size"));
    }
    Ok(bytes)
}

fn bytes_in_unit(name: &str) -> Option<u64> {
    if matches!(name, "" | "b" | "byte" | "bytes") {
        return Some(1);
    }
    let without_b = name.strip_suffix('b').unwrap_or(name);
    let singular = name.strip_suffix('s').unwrap_or(name);
    for (power, unit) in (1..).zip(UNITS) {
        if without_b == unit.letter || singular == unit.word {
            return Some(1000u64.pow(power));
        }
        if name == unit.binary {
            return Some(1024u64.pow(power));
        }
    }
    None
}

/// A size for a message, such as `1.5 MB`.
pub fn show(bytes: u64) -> String {
    let power = bytes.checked_ilog(1000).unwrap_or(0).min(4);
    let amount = (bytes as f64 / 1000f64.powi(power as i32) * 10.0).round() / 10.0;
    format!("{amount} {}", ["bytes", "KB", "MB", "GB", "TB"][power as usize])
}

/// A size that `parse` reads back exactly, such as `512MiB`.
pub fn spell(bytes: u64) -> String {
    let units = [(1000 * MB, "GB"), (1 << 30, "GiB"), (MB, "MB"), (MIB, "MiB"), (KB, "KB")];
    match units.into_iter().find(|&(unit, _)| bytes > 0 && bytes.is_multiple_of(unit)) {
        Some((unit, name)) => format!("{}{name}", bytes / unit),
        None => bytes.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_duckdbs_units() {
        let sizes = [
            ("10485760", 10_485_760),
            ("10MB", 10_000_000),
            ("512mb", 512_000_000),
            (" 1.5 GiB\n", 1_610_612_736),
            ("1\u{a0}kilobytes", 1000),
            ("4.1M", 4_100_000),
            ("1e3 bytes", 1000),
            ("0", 0),
        ];
        for (text, bytes) in sizes {
            assert_eq!(parse(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn a_bad_size_is_refused_with_its_cause() {
        for text in ["", "MB", "ten", "1,5MB", "10 MBs", "1 2", "nan", "inf", "10%"] {
            assert!(parse(text).unwrap_err().contains("cannot read"), "{text}");
        }
        assert!(parse("-1MB").unwrap_err().contains("negative"));
        assert!(parse("99999999999 TB").unwrap_err().contains("too large"));
    }

    #[test]
    fn random_text_gives_a_size_or_an_error_that_quotes_it() {
        let alphabet: Vec<char> = "0123456789.-+eE kKmMgGiIbBİß\u{0}\u{a0}٣".chars().collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let text: String = (0..random.usize(..9)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            match parse(&text) {
                Ok(bytes) => assert_eq!(parse(&bytes.to_string()), Ok(bytes)),
                Err(message) => assert!(message.contains(&text)),
            }
        }
    }

    #[test]
    fn sizes_are_shown_in_the_largest_unit() {
        assert_eq!([0, 999, 1500, 50 * MB].map(show), ["0 bytes", "999 bytes", "1.5 KB", "50 MB"]);
    }
}
