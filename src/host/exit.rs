//! A last word before the process tears DuckDB down.

use std::ffi::c_int;
use std::sync::OnceLock;

use super::ctrl_c::is_main_thread;

#[cfg(not(windows))]
unsafe extern "C" {
    fn atexit(callback: extern "C" fn()) -> c_int;
}

// A DLL's own `atexit` runs only after Windows has killed all other threads. This is the list of the program, which
// its C runtime goes through before that.
#[cfg(windows)]
#[link(name = "ucrtbase", kind = "raw-dylib")]
unsafe extern "C" {
    #[link_name = "_crt_atexit"]
    fn atexit(callback: extern "C" fn()) -> c_int;
}

static CALLBACK: OnceLock<extern "C" fn()> = OnceLock::new();

/// Calls `callback` at exit, once or twice. Only the first one given counts.
pub fn at_exit(callback: extern "C" fn()) {
    if CALLBACK.set(callback).is_ok() {
        // SAFETY: DuckDB never unloads an extension. The call fails only for lack of memory.
        unsafe { atexit(callback) };
    }
}

/// `atexit` comes too late for static data that DuckDB makes afterwards, which is destroyed first. The exiting thread's
/// own data goes before all of that, so the main thread is given some, whenever it passes through our code.
pub(super) fn mark_main_thread() {
    struct ExitWatch;
    impl Drop for ExitWatch {
        fn drop(&mut self) {
            if let Some(callback) = CALLBACK.get() {
                callback();
            }
        }
    }
    thread_local!(static WATCH: ExitWatch = const { ExitWatch });
    // On Windows that data goes last, when there is no other thread left to wait for.
    if cfg!(not(windows)) && is_main_thread() {
        let _ = WATCH.try_with(|_| ());
    }
}
