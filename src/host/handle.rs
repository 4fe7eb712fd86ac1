//! Ownership of DuckDB's handles, and text on its way through the C API.

use std::ffi::{CStr, CString, c_char};

use crate::model::{Error, Result};

/// A DuckDB handle that is freed when it is dropped.
pub(super) struct Owned<T> {
    raw: T,
    free: unsafe fn(*mut T),
}

impl<T: Copy> Owned<T> {
    /// # Safety
    /// `raw` is null, or a live handle that nothing else frees. `free` is DuckDB's destroy function for its kind.
    pub unsafe fn new(raw: T, free: unsafe fn(*mut T)) -> Self {
        Self { raw, free }
    }

    /// The handle, which stays owned.
    pub fn raw(&self) -> T {
        self.raw
    }

    /// Where DuckDB may put a handle that is then owned.
    pub fn place(&mut self) -> *mut T {
        &raw mut self.raw
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: the promise of `new`. DuckDB's destroy functions accept a handle that is null.
        unsafe { (self.free)(&raw mut self.raw) }
    }
}

/// The handles as the array that DuckDB takes. They stay owned.
pub(super) fn raw_handles<T: Copy>(handles: &[Owned<T>]) -> Vec<T> {
    handles.iter().map(|handle| handle.raw).collect()
}

pub(super) fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::Database("a name or a path holds a NUL character".into()))
}

/// An error message for DuckDB, which must get through whatever it holds.
pub(super) fn c_message(error: &Error) -> CString {
    CString::new(error.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `text` is null, or ends in NUL.
pub(super) unsafe fn text_of(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
