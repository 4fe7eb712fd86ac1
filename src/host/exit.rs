//! A last word before the process tears DuckDB down.

use std::ffi::c_int;

unsafe extern "C" {
    fn atexit(callback: extern "C" fn()) -> c_int;
}

/// Calls `callback` at exit, before the destructors of all static data that exists by now.
pub fn at_exit(callback: extern "C" fn()) {
    // SAFETY: DuckDB never unloads an extension. The call fails only for lack of memory.
    unsafe { atexit(callback) };
}
