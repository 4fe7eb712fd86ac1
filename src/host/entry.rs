//! Loading: checks DuckDB's version, and registers the functions.

use libduckdb_sys as ffi;

use super::abi::{Abi, unlike_tested_builds};
use super::call::{Function, Host};
use super::connection::Connection;
use super::exit::mark_main_thread;
use super::handle::{c_message, text_of};
use super::memory::use_small_pages;
use super::register::register;
use crate::model::{Error, Result};

pub type ExtensionInfo = ffi::duckdb_extension_info;
pub type ExtensionAccess = *const ffi::duckdb_extension_access;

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
    use_small_pages();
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
    // SAFETY: the promise of `load`.
    let abi = unsafe { connect_to_api(info, access) }?;
    mark_main_thread();
    // SAFETY: the promise of `load`, and DuckDB keeps the instance alive while it loads us.
    unsafe {
        let get_database = access.get_database.ok_or_else(no_api)?;
        let database = get_database(info).as_ref().ok_or_else(no_api)?;
        let instance = abi.instance(info, *database)?;
        let idle = Connection::open(instance)?;
        let host = Host { instance, interrupt: abi.interrupt_flag(idle.handle.raw(), idle.context().raw()) };
        register_all(&Connection::open(instance)?, abi, host, functions)
    }
}

/// Refuses a version that is not supported, and else makes the C API's functions ready to be called.
unsafe fn connect_to_api(info: ExtensionInfo, access: &ffi::duckdb_extension_access) -> Result<Abi> {
    let get_api = access.get_api.ok_or_else(no_api)?;
    // SAFETY: the promise of `load`. The version's entry has one place in every table, and no other entry is
    // read before the version is known.
    unsafe {
        let table = get_api(info, c"v1.2.0".as_ptr()).cast::<ffi::duckdb_ext_api_v1>();
        if table.is_null() {
            return Err(no_api());
        }
        let library_version = (*table).duckdb_library_version.ok_or_else(no_api)?;
        let abi = Abi::of_version(&text_of(library_version()))?;
        ffi::duckdb_rs_extension_api_init(info, access, "v1.2.0").map_err(|_| no_api())?;
        Ok(abi)
    }
}

fn no_api() -> Error {
    Error::Database("DuckDB did not hand over its C API".into())
}

/// It ends by binding a call with all positional arguments, so that an optional one cannot vanish unnoticed.
fn register_all(connection: &Connection, abi: Abi, host: Host, functions: Vec<Function>) -> Result<()> {
    let mut trial = None;
    for function in functions {
        if !function.optional.is_empty() {
            let arguments = vec!["''"; function.required.len() + function.optional.len()];
            trial = Some(format!("FROM system.main.{}({})", function.name, arguments.join(", ")));
        }
        register(connection, abi, host, function)?;
    }
    if trial.is_some_and(|trial| connection.prepare(&trial, &[]).is_err()) {
        return Err(unlike_tested_builds());
    }
    Ok(())
}
