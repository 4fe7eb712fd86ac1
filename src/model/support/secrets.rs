//! Takes passwords out of messages.

use std::sync::LazyLock;

use regex_lite::Regex;

/// A password as a keyword's value, quoted or not, and one in a URL.
const PASSWORD: &str = r"(?i)(password\s*=\s*)(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)+)|(://[^:/@\s]*:)[^/\s]*(@)";

/// The message, with `***` in the place of each password.
pub fn hide(message: &str) -> String {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PASSWORD).ok());
    // Without the pattern, no part of the message is known to be safe.
    let Some(pattern) = PATTERN.as_ref() else { return String::new() };
    pattern.replace_all(message, "$1$2***$3").into()
}

#[cfg(test)]
mod tests {
    use super::hide;

    #[test]
    fn each_way_to_write_a_password_is_hidden_and_the_cause_stays() {
        for (message, expected) in [
            ("at \"user=me password=a\"b port=5\": refused", "at \"user=me password=*** port=5\": refused"),
            (r"PASSWORD = 'it\'s a key' sslpassword=a\ b host=h", "PASSWORD = *** sslpassword=*** host=h"),
            ("at postgresql://me:p@ss@host:5/db: refused", "at postgresql://me:***@host:5/db: refused"),
            ("at postgresql://host:5/db?password=key refused", "at postgresql://host:5/db?password=*** refused"),
            ("password authentication failed for http://h:9/a@b", "password authentication failed for http://h:9/a@b"),
        ] {
            assert_eq!(hide(message), expected);
        }
    }
}
