//! The only way for a name or a text to become part of SQL, and the way back for names.

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn unquoted(name: &str) -> String {
    name.strip_prefix('"')
        .and_then(|name| name.strip_suffix('"'))
        .map_or(name.into(), |name| name.replace("\"\"", "\""))
}

/// Splits at the separators that are outside double quotes.
pub fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.split(move |character| {
        quoted ^= character == '"';
        character == separator && !quoted
    })
}

pub fn name_parts(name: &str) -> Vec<String> {
    split(name, '.').map(unquoted).collect()
}
