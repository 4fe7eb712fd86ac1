//! Loading: checks DuckDB's version, and registers the functions.

use std::ffi::c_char;

use libduckdb_sys as ffi;

use super::function::{Function, Host, register};
use super::layout::{Instance, InterruptFlag};
use super::{Connection, c_message, text_of};
use crate::model::{Error, Result};

pub type ExtensionInfo = ffi::duckdb_extension_info;
pub type ExtensionAccess = *const ffi::duckdb_extension_access;

/// Before this version the C API's function table has other entries.
const OLDEST: [u32; 3] = [1, 5, 2];

/// Exports the function that DuckDB calls at load.
macro_rules! entry_point {
    ($name:ident, $functions:expr) => {
        /// # Safety
        /// Only DuckDB may call it.
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            info: $crate::host::ExtensionInfo,
            access: $crate::host::ExtensionAccess,
        ) -> bool {
            // SAFETY: DuckDB's promise.
            unsafe { $crate::host::load(info, access, $functions) }
        }
    };
}
pub(crate) use entry_point;

/// # Safety
/// The arguments are those that DuckDB passed to the entry point.
pub unsafe fn load(info: ExtensionInfo, access: ExtensionAccess, functions: fn() -> Vec<Function>) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let Err(error) = Error::catch(|| try_load(info, &*access, functions())) else { return true };
        if let Some(set_error) = (*access).set_error {
            set_error(info, c_message(&error).as_ptr());
        }
    }
    false
}

unsafe fn try_load(info: ExtensionInfo, access: &ffi::duckdb_extension_access, functions: Vec<Function>) -> Result<()> {
    let refused = || Error::Database("DuckDB did not hand over its C API".into());
    // SAFETY: the promise of `load`. The version's entry has one place in every table, and no other entry is
    // read before the version is known.
    unsafe {
        let table = access.get_api.ok_or_else(refused)?(info, c"v1.2.0".as_ptr()).cast::<ffi::duckdb_ext_api_v1>();
        if table.is_null() {
            return Err(refused());
        }
        let name: *const c_char = (*table).duckdb_library_version.ok_or_else(refused)?();
        let version = supported(&text_of(name))?;
        ffi::duckdb_rs_extension_api_init(info, access, "v1.2.0").map_err(|_| refused())?;
        super::exit::mark_main_thread();
        let database = access.get_database.ok_or_else(refused)?(info).as_ref().ok_or_else(refused)?;
        let instance = Instance::find(info, *database)?;
        let host = Host { instance, version, interrupt: InterruptFlag::find(&Connection::open(instance)?) };
        let connection = Connection::open(instance)?;
        functions.into_iter().try_for_each(|function| register(&connection, host, function))
    }
}

fn supported(name: &str) -> Result<[u32; 3]> {
    let mut numbers = name.trim_start_matches('v').split(['.', '-']).map(|number| number.parse().unwrap_or(0));
    let version = [(); 3].map(|()| numbers.next().unwrap_or(0));
    if version < OLDEST {
        return Err(Error::Database(format!("lake_compactor needs DuckDB 1.5.2 or later, and this is {name}")));
    }
    Ok(version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert_eq!(supported("v1.5.10"), Ok([1, 5, 10]));
        assert_eq!(supported("v2.0.0-dev12"), Ok([2, 0, 0]));
        assert!(supported("v1.5.1").unwrap_err().to_string().contains("this is v1.5.1"));
    }
}
