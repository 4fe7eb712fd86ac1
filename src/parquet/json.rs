//! Validates JSON as DuckDB does. Unlike `serde_json`, that allows NaN, infinities, trailing commas and any depth.

use super::cursor::Cursor;
use crate::model::Result;

/// `text` is UTF-8.
pub fn check(text: &[u8]) -> Result<()> {
    let cursor = &mut Cursor::new(text, "a JSON value");
    // The bracket that will close each open array or object.
    let mut open = Vec::new();
    loop {
        if open.last() == Some(&b'}') {
            expect(cursor, b'"')?;
            skip_rest_of_string(cursor)?;
            expect(cursor, b':')?;
        }
        let mut has_opened = true;
        if accept(cursor, b'[') {
            open.push(b']');
        } else if accept(cursor, b'{') {
            open.push(b'}');
        } else {
            skip_scalar(cursor)?;
            has_opened = false;
        }
        let mut value_may_follow = has_opened || (!open.is_empty() && accept(cursor, b','));
        while open.pop_if(|bracket| accept(cursor, *bracket)).is_some() {
            value_may_follow = !open.is_empty() && accept(cursor, b',');
        }
        if !value_may_follow {
            skip_space(cursor);
            return cursor.require(open.is_empty() && cursor.rest.is_empty());
        }
    }
}

/// Gives what it has skipped.
fn skip_while<'a>(cursor: &mut Cursor<'a>, is_skipped: impl Fn(u8) -> bool) -> &'a [u8] {
    let length = cursor.rest.iter().take_while(|&&byte| is_skipped(byte)).count();
    let skipped;
    (skipped, cursor.rest) = cursor.rest.split_at(length);
    skipped
}

fn skip_space(cursor: &mut Cursor) {
    skip_while(cursor, |byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
}

/// Skips space, and then the byte if it is next. It says whether it was.
fn accept(cursor: &mut Cursor, byte: u8) -> bool {
    skip_space(cursor);
    cursor.rest.first() == Some(&byte) && cursor.byte().is_ok()
}

fn expect(cursor: &mut Cursor, byte: u8) -> Result<()> {
    let is_next = accept(cursor, byte);
    cursor.require(is_next)
}

fn skip_scalar(cursor: &mut Cursor) -> Result<()> {
    if accept(cursor, b'"') {
        return skip_rest_of_string(cursor);
    }
    let word = skip_while(cursor, |byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let is_not_finite = || ["nan", "inf", "infinity"].iter().any(|name| unsigned.eq_ignore_ascii_case(name.as_bytes()));
    let is_standard = serde_json::from_slice::<serde::de::IgnoredAny>(word).is_ok();
    cursor.require(is_standard || is_not_finite())
}

fn skip_rest_of_string(cursor: &mut Cursor) -> Result<()> {
    loop {
        skip_while(cursor, |byte| byte >= b' ' && byte != b'"' && byte != b'\\');
        match cursor.byte()? {
            b'"' => return Ok(()),
            b'\\' => skip_rest_of_escape(cursor)?,
            _ => return Err(cursor.damaged()),
        }
    }
}

fn skip_rest_of_escape(cursor: &mut Cursor) -> Result<()> {
    let letter = cursor.byte()?;
    if letter != b'u' {
        return cursor.require(br#""\/bfnrt"#.contains(&letter));
    }
    // Surrogates come in pairs.
    let is_whole = match code_unit(cursor)? {
        0xd800..0xdc00 => cursor.take(2)? == br"\u" && (0xdc00..0xe000).contains(&code_unit(cursor)?),
        0xdc00..0xe000 => false,
        _ => true,
    };
    cursor.require(is_whole)
}

fn code_unit(cursor: &mut Cursor) -> Result<u32> {
    let mut digits = cursor.take(4)?.iter().map(|&digit| char::from(digit).to_digit(16));
    digits.try_fold(0, |unit, digit| Some(unit << 4 | digit?)).ok_or_else(|| cursor.damaged())
}
