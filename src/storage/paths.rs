//! The folders and the names of the files that we write.

use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode_byte, utf8_percent_encode};
use uuid::Uuid;

use crate::model::{FileId, Partition, Run, Table, is_remote};

/// The most bytes in the name of a folder, on every common file system.
const LONGEST_NAME: usize = 255;
/// The characters that DuckLake escapes in the name of a partition's folder.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'~').remove(b'.');

/// What a new file is for. Its name ends with that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Data,
    /// Data that a reorganizing task has laid out.
    Run(Run),
    Deletes,
    Staged,
}

impl Role {
    pub(super) fn ending(self) -> String {
        match self {
            Self::Data => ".parquet".into(),
            Self::Run(run) => format!("-{run}.parquet"),
            Self::Deletes => "-delete.parquet".into(),
            Self::Staged => "-staged.parquet".into(),
        }
    }
}

/// The folder for a partition's new files, ending in a separator.
pub fn folder_of(table: &Table, partition: &Partition) -> String {
    let mut folder = table.folder.clone();
    if table.flag("hive_file_pattern").unwrap_or(!table.is_encrypted()) {
        for (key, value) in &partition.values {
            folder += &folder_name(key, value.as_deref().unwrap_or(Partition::NULL_IN_PATH));
            folder += "/";
        }
    }
    folder
}

/// `key=value` as DuckLake spells it, where that fits. A name that does not fit leaves the characters beyond ASCII
/// unescaped, which readers of such paths decode to the same value. If that is too long as well, it is cut.
fn folder_name(key: &str, value: &str) -> String {
    let escaped = format!("{}={}", utf8_percent_encode(key, ESCAPED), utf8_percent_encode(value, ESCAPED));
    if escaped.len() <= LONGEST_NAME {
        return escaped;
    }
    let key = escape_ascii(key);
    let value = escape_ascii(value);
    let whole = format!("{key}={value}");
    if whole.len() <= LONGEST_NAME {
        return whole;
    }
    // The checksum keeps values apart that begin alike.
    let checksum = format!("~{:08x}", crc32fast::hash(whole.as_bytes()));
    let key = beginning_of(&key, LONGEST_NAME / 2);
    let value = beginning_of(&value, LONGEST_NAME - key.len() - "=".len() - checksum.len());
    format!("{key}={value}{checksum}")
}

fn escape_ascii(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_ascii() && !character.is_ascii_alphanumeric() && !"_-~.".contains(character) {
            escaped += percent_encode_byte(character as u8);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// At most `bytes` of an escaped text, cut neither inside a character nor inside an escape.
fn beginning_of(escaped: &str, bytes: usize) -> &str {
    let is_inside_escape = |end: usize| escaped.as_bytes()[end.saturating_sub(2)..end].contains(&b'%');
    let mut end = bytes.min(escaped.len());
    while !escaped.is_char_boundary(end) || is_inside_escape(end) {
        end -= 1;
    }
    &escaped[..end]
}

/// A path that no file has had. It is named as DuckLake's files are, but its UUID ends with the id of the task's
/// first input. By that, the removal of orphans knows the files of a task that may still commit.
pub(super) fn new_path(folder: &str, role: Role, first_input: FileId) -> String {
    let mut bytes = Uuid::now_v7().into_bytes();
    bytes[12..].copy_from_slice(&(first_input.0 as u32).to_be_bytes());
    format!("{folder}ducklake-{}{}", Uuid::from_bytes(bytes), role.ending())
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    let last_separator = path.bytes().rposition(|byte| byte == b'/' || byte == b'\\');
    last_separator.map_or(path, |place| &path[place + 1..])
}

/// Whether a file is of a kind that tables keep rows or deletes in.
pub fn is_table_file(path: &str) -> bool {
    path.ends_with(".parquet") || path.ends_with(".puffin")
}

/// The UUID and the role in a name that `new_path` could have given.
fn parse_name(name: &str) -> Option<(Uuid, Role)> {
    let (uuid, ending) = name.strip_prefix("ducklake-")?.split_at_checked(uuid::fmt::Hyphenated::LENGTH)?;
    let data = Run::of_path(ending).map_or(Role::Data, Role::Run);
    let role = [data, Role::Deletes, Role::Staged].into_iter().find(|role| role.ending() == ending)?;
    Some((Uuid::try_parse(uuid).ok()?, role))
}

/// The low 32 bits of the first input's id, if one of our tasks wrote this file. In DuckLake's own they are random.
pub fn first_input_of(path: &str) -> Option<u32> {
    let (uuid, _) = parse_name(file_name(path))?;
    Some(uuid.as_u128() as u32)
}

/// Whether a task on this table could have written a data or delete file there: the path has one of our names, and
/// lies in the table's folder or in a partition's folder below it.
pub fn is_output_of(table: &Table, path: &str) -> bool {
    let Some(below) = path.strip_prefix(&table.folder) else { return false };
    let mut parts = below.rsplit(['/', '\\']);
    let is_ours = parts.next().and_then(parse_name).is_some_and(|(_, role)| role != Role::Staged);
    is_ours && parts.all(|folder| folder.contains('='))
}

pub(super) fn is_http(path: &str) -> bool {
    const SCHEMES: [&str; 8] = ["s3", "s3a", "s3n", "gs", "gcs", "r2", "http", "https"];
    path.split_once("://").is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
}

/// The path as DuckDB's local file system takes it. `None` for a remote one.
pub(super) fn local(path: &str) -> Option<PathBuf> {
    if is_remote(path) {
        return None;
    }
    let prefixes = ["file://localhost", "file://", "file:"];
    let plain = match prefixes.iter().find_map(|prefix| path.strip_prefix(prefix)) {
        // In `file:///C:/lake`, the last slash before the drive is no part of the path.
        Some(in_url) if cfg!(windows) => in_url.strip_prefix('/').unwrap_or(in_url),
        Some(in_url) => in_url,
        None => path,
    };
    // The URL of a Windows path has a slash before its drive letter.
    let has_drive = cfg!(windows) && plain.as_bytes().get(2) == Some(&b':');
    let plain = plain.strip_prefix('/').filter(|_| has_drive).unwrap_or(plain);
    match plain.strip_prefix('~').and_then(|rest| rest.strip_prefix(std::path::is_separator)) {
        Some(below_home) => Some(std::env::home_dir()?.join(below_home)),
        None => Some(plain.into()),
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode_str;

    use super::*;

    #[test]
    fn a_folder_name_fits_and_decodes_to_its_value_while_it_can() {
        assert_eq!(folder_name("k", "a b/語"), "k=a%20b%2F%E8%AA%9E");
        let long = "語".repeat(29) + "/..";
        let name = folder_name("k", &long);
        assert_eq!(percent_decode_str(&name).decode_utf8().unwrap(), format!("k={long}"));
        assert!(name.len() <= LONGEST_NAME && !name.contains('/'));
    }

    #[test]
    fn long_values_that_begin_alike_get_folders_of_their_own() {
        for repeated in ["x", "語", " ", "é/"] {
            for key in ["k", &"語".repeat(200)] {
                let [one, other] = ["1", "2"].map(|end| folder_name(key, &(repeated.repeat(300) + end)));
                assert_ne!(one, other);
                assert!(one.len() <= LONGEST_NAME && one.contains('=') && !one.contains('/'), "{one}");
                assert!(!percent_decode_str(&one).decode_utf8().unwrap().contains('%'), "{one}");
            }
        }
    }

    #[test]
    fn only_our_names_below_the_tables_folder_are_outputs() {
        let table = Table { folder: "/lake/t/".into(), ..Table::default() };
        let is_output = |folder, role| is_output_of(&table, &new_path(folder, role, FileId(7)));
        assert!(is_output("/lake/t/", Role::Data) && is_output("/lake/t/a=1/b=2/", Role::Deletes));
        assert!(is_output("/lake/t/", Role::Run(Run { first_input: FileId(7), layout: 1, steps: 0 })));
        for folder in ["/lake/u/", "/lake/t/../u/", "/lake/t/a=1/../../u/", "/lake/t/a=1\\..\\..\\", "/lake/t/sub/"] {
            assert!(!is_output(folder, Role::Data), "{folder}");
        }
        assert!(!is_output("/lake/t/", Role::Staged) && !is_output_of(&table, "/lake/t/notes.parquet"));
    }

    #[test]
    fn new_paths_differ_and_name_the_first_input() {
        let paths: foldhash::HashSet<_> = (0..100_000).map(|_| new_path("/t/", Role::Deletes, FileId(7))).collect();
        assert_eq!(paths.len(), 100_000);
        assert!(paths.iter().all(|path| first_input_of(path) == Some(7)));
    }
}
