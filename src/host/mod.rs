//! DuckDB, behind handles that free themselves. This is the only module with `unsafe` code.

#![allow(unsafe_code)]

mod call;
mod census;
mod connection;
mod ctrl_c;
mod entry;
mod exit;
mod file;
mod function;
mod layout;
mod log;
mod lookup;
mod output;
mod rows;
mod running;
mod session;
mod value;

pub use call::Call;
pub use connection::Connection;
pub(crate) use entry::entry_point;
pub use entry::{ExtensionAccess, ExtensionInfo, load};
pub use exit::at_exit;
pub use file::{FileReader, FileWriter};
pub use function::{Columns, Function, Run};
pub use log::Level;
pub use rows::{FromCell, Row};
pub use running::Running;
pub use value::{Type, Value};

use std::ffi::{CStr, CString, c_char};

use crate::model::{Error, Result};

/// A DuckDB handle and the function that frees it.
struct Owned<T>(T, unsafe fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone, and DuckDB's destroy functions accept one that is null.
        unsafe { (self.1)(&raw mut self.0) }
    }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Database("a name or a path holds a NUL character".into()))
}

/// An error message for DuckDB, which must get through whatever it holds.
fn c_message(error: &Error) -> CString {
    CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `text` is null, or ends in NUL.
unsafe fn text_of(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
