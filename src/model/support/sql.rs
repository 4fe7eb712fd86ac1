//! The only way for a name or a text to become part of SQL, and the way back for names.

/// A name in double quotes.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A text as a literal.
pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name without its double quotes, if it has them.
pub fn unquoted(name: &str) -> String {
    match name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.replace("\"\"", "\""),
        None => name.into(),
    }
}

/// Whether two names differ at most in letter case.
pub fn same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// Splits at the separators that are outside double quotes.
pub fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    text.split(move |character| {
        if character == '"' {
            in_quotes = !in_quotes;
        }
        character == separator && !in_quotes
    })
}

/// The parts of a dotted name such as `lake."my.schema".t`.
pub fn name_parts(name: &str) -> Vec<String> {
    split(name, '.').map(unquoted).collect()
}
