//! Makes a DuckDB table function of a `Function`, and answers DuckDB's calls to bind, initialise and scan it.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;

use libduckdb_sys as ffi;

use super::abi::Abi;
use super::call::{BoundCall, Call, Function, Host};
use super::connection::Connection;
use super::ctrl_c::is_main_thread;
use super::exit::mark_main_thread;
use super::handle::{Owned, c_message, c_string};
use super::output::fill;
use super::value::{Value, simple_type};
use crate::model::{Error, Result};

struct Registered {
    host: Host,
    function: Function,
}

/// The rows of an execution that DuckDB has not taken yet, or its error.
type PendingRows = Result<std::vec::IntoIter<Vec<Value>>>;

pub(super) fn register(connection: &Connection, abi: Abi, host: Host, function: Function) -> Result<()> {
    let name = function.name;
    let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
    // SAFETY: DuckDB copies names and types, and frees the extra info through `free`.
    let state = unsafe {
        let table = Owned::new(ffi::duckdb_create_table_function(), ffi::duckdb_destroy_table_function);
        ffi::duckdb_table_function_set_name(table.raw(), c_string(name)?.as_ptr());
        for _ in function.required {
            ffi::duckdb_table_function_add_parameter(table.raw(), any.raw());
        }
        for name in &function.named {
            ffi::duckdb_table_function_add_named_parameter(table.raw(), c_string(name)?.as_ptr(), any.raw());
        }
        if !function.optional.is_empty() {
            abi.allow_optional_arguments(table.raw());
        }
        abi.initialise_on_callers_thread(table.raw());
        let registered = leak(Registered { host, function });
        ffi::duckdb_table_function_set_extra_info(table.raw(), registered, Some(free::<Registered>));
        ffi::duckdb_table_function_set_bind(table.raw(), Some(on_bind));
        ffi::duckdb_table_function_set_init(table.raw(), Some(on_init));
        ffi::duckdb_table_function_set_function(table.raw(), Some(on_scan));
        ffi::duckdb_register_table_function(connection.handle.raw(), table.raw())
    };
    if state == ffi::DuckDBSuccess { Ok(()) } else { Err(Error::Database(format!("cannot register {name}"))) }
}

fn leak<T>(data: T) -> *mut c_void {
    Box::into_raw(Box::new(data)).cast()
}

unsafe extern "C" fn free<T>(data: *mut c_void) {
    // SAFETY: DuckDB passes back what `leak` made, once.
    drop(unsafe { Box::from_raw(data.cast::<T>()) });
}

unsafe extern "C" fn on_bind(info: ffi::duckdb_bind_info) {
    // SAFETY: DuckDB passes a live bind info, whose extra info `register` set.
    unsafe {
        let Registered { function, .. } = &*ffi::duckdb_bind_get_extra_info(info).cast();
        match Error::catch(|| bind(info, function)) {
            Ok(bound) => ffi::duckdb_bind_set_bind_data(info, leak(bound), Some(free::<BoundCall>)),
            Err(error) => ffi::duckdb_bind_set_error(info, c_message(&error).as_ptr()),
        }
    }
}

unsafe fn bind(info: ffi::duckdb_bind_info, function: &Function) -> Result<BoundCall> {
    mark_main_thread();
    // SAFETY: it is null until DuckDB puts a handle of that kind in its place.
    let mut caller = unsafe { Owned::new(null_mut(), ffi::duckdb_destroy_client_context) };
    // SAFETY: `info` is alive, and DuckDB copies names and types.
    unsafe {
        ffi::duckdb_table_function_get_client_context(info, caller.place());
        for (name, kind) in function.columns {
            ffi::duckdb_bind_add_result_column(info, c_string(name)?.as_ptr(), kind.to_duckdb()?.raw());
        }
        Ok(BoundCall { arguments: arguments(info, function)?, caller, from_main_thread: is_main_thread() })
    }
}

unsafe fn arguments(info: ffi::duckdb_bind_info, function: &Function) -> Result<BTreeMap<&'static str, Value>> {
    let mut arguments = BTreeMap::new();
    let mut positional = function.required.iter().chain(function.optional);
    // SAFETY: `info` is alive, and each value that it gives is ours to free.
    unsafe {
        for number in 0..ffi::duckdb_bind_get_parameter_count(info) {
            let Some(&name) = positional.next() else {
                return Err(Error::argument(function.name, "too many positional arguments; give the others by name"));
            };
            arguments.insert(name, Value::take(ffi::duckdb_bind_get_parameter(info, number)));
        }
        for &name in &function.named {
            let value = ffi::duckdb_bind_get_named_parameter(info, c_string(name)?.as_ptr());
            if !value.is_null() && arguments.insert(name, Value::take(value)).is_some() {
                return Err(Error::argument(name, "it is given both by position and by name"));
            }
        }
    }
    Ok(arguments)
}

/// The function runs here, since this is the caller's thread: see `Abi::initialise_on_callers_thread`.
unsafe extern "C" fn on_init(info: ffi::duckdb_init_info) {
    // SAFETY: DuckDB passes a live init info, with the pointers that `register` and `on_bind` set.
    unsafe {
        let Registered { host, function } = &*ffi::duckdb_init_get_extra_info(info).cast();
        let bound: &BoundCall = &*ffi::duckdb_init_get_bind_data(info).cast();
        let rows = Error::catch(|| function.execute(&Call::new(*host, function.name, bound)));
        let pending: PendingRows = rows.map(Vec::into_iter);
        ffi::duckdb_init_set_init_data(info, leak(pending), Some(free::<PendingRows>));
        ffi::duckdb_init_set_max_threads(info, 1);
    }
}

unsafe extern "C" fn on_scan(info: ffi::duckdb_function_info, chunk: ffi::duckdb_data_chunk) {
    // SAFETY: the pointers are those that `register` and `on_init` set, and one thread scans.
    unsafe {
        let Registered { function, .. } = &*ffi::duckdb_function_get_extra_info(info).cast();
        let pending: &mut PendingRows = &mut *ffi::duckdb_function_get_init_data(info).cast();
        let scanned = match pending {
            Ok(rows) => Error::catch(|| fill(chunk, function.columns, rows)),
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = scanned {
            ffi::duckdb_function_set_error(info, c_message(&error).as_ptr());
        }
    }
}
