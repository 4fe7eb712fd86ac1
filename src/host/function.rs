//! Makes a Rust function from arguments to rows into a DuckDB table function.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::time::Duration;

use libduckdb_sys as ffi;

use super::call::{Bound, Call};
use super::ctrl_c::is_main_thread;
use super::exit::mark_main_thread;
use super::layout::{Instance, InterruptFlag, allow_optional_argument};
use super::output::fill;
use super::value::{Type, Value, simple_type};
use super::{Connection, Owned, c_message, c_string};
use crate::model::{Error, Result};

pub type Columns = &'static [(&'static str, Type)];
pub(super) type Rows = Vec<Vec<Value>>;
pub type Run = fn(&Call) -> Result<Rows>;

/// Every argument takes any type, so that the function itself can say what is wrong with one.
pub struct Function {
    pub name: &'static str,
    pub required: &'static [&'static str],
    /// The names of further positional arguments, which may be left out.
    pub optional: &'static [&'static str],
    pub named: Vec<&'static str>,
    pub columns: Columns,
    /// Called once for each execution, and never by EXPLAIN, DESCRIBE or PREPARE.
    pub run: Run,
}

/// What was learned about DuckDB at load.
#[derive(Clone, Copy)]
pub(super) struct Host {
    pub instance: Instance,
    pub version: [u32; 3],
    pub interrupt: Option<InterruptFlag>,
}

struct Registered {
    host: Host,
    function: Function,
}

pub(super) fn register(connection: &Connection, host: Host, function: Function) -> Result<()> {
    let (name, any) = (function.name, simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY));
    // SAFETY: DuckDB copies names and types, and frees the extra info through `free`.
    let state = unsafe {
        let table = Owned(ffi::duckdb_create_table_function(), ffi::duckdb_destroy_table_function);
        ffi::duckdb_table_function_set_name(table.0, c_string(name)?.as_ptr());
        function.required.iter().for_each(|_| ffi::duckdb_table_function_add_parameter(table.0, any.0));
        for name in &function.named {
            ffi::duckdb_table_function_add_named_parameter(table.0, c_string(name)?.as_ptr(), any.0);
        }
        if !function.optional.is_empty() {
            allow_optional_argument(table.0, host.version);
        }
        ffi::duckdb_table_function_set_extra_info(
            table.0,
            leak(Registered { host, function }),
            Some(free::<Registered>),
        );
        ffi::duckdb_table_function_set_bind(table.0, Some(on_bind));
        ffi::duckdb_table_function_set_init(table.0, Some(on_init));
        ffi::duckdb_table_function_set_function(table.0, Some(on_scan));
        ffi::duckdb_register_table_function(connection.handle.0, table.0)
    };
    (state == ffi::DuckDBSuccess).then_some(()).ok_or_else(|| Error::Database(format!("cannot register {name}")))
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
            Ok(bound) => ffi::duckdb_bind_set_bind_data(info, leak(bound), Some(free::<Bound>)),
            Err(error) => ffi::duckdb_bind_set_error(info, c_message(&error).as_ptr()),
        }
    }
}

unsafe fn bind(info: ffi::duckdb_bind_info, function: &Function) -> Result<Bound> {
    mark_main_thread();
    let mut bound = Bound {
        arguments: BTreeMap::new(),
        caller: Owned(null_mut(), ffi::duckdb_destroy_client_context),
        thread: std::thread::current().id(),
        from_main_thread: is_main_thread(),
    };
    let mut positional = function.required.iter().chain(function.optional);
    // SAFETY: `info` is alive, and each value that it gives is ours to free.
    unsafe {
        ffi::duckdb_table_function_get_client_context(info, &raw mut bound.caller.0);
        for number in 0..ffi::duckdb_bind_get_parameter_count(info) {
            let too_many = || Error::argument(function.name, "too many positional arguments; give the others by name");
            let name = positional.next().ok_or_else(too_many)?;
            bound.arguments.insert(name, Value::take(ffi::duckdb_bind_get_parameter(info, number)));
        }
        for name in &function.named {
            let value = ffi::duckdb_bind_get_named_parameter(info, c_string(name)?.as_ptr());
            if !value.is_null() && bound.arguments.insert(name, Value::take(value)).is_some() {
                return Err(Error::argument(name, "it is given both by position and by name"));
            }
        }
        for (name, kind) in function.columns {
            ffi::duckdb_bind_add_result_column(info, c_string(name)?.as_ptr(), kind.to_duckdb()?.0);
        }
    }
    Ok(bound)
}

/// The rows still to be returned, once the function has run.
type Pending = Option<Result<std::vec::IntoIter<Vec<Value>>>>;

/// While a thread of DuckDB's runs a function, the caller's spins and burns a core. So the function runs here if this
/// is the caller's thread. If not, a short wait has the caller spinning in time to take the scan.
unsafe extern "C" fn on_init(info: ffi::duckdb_init_info) {
    // SAFETY: DuckDB passes a live init info, with the pointers that `register` and `on_bind` set.
    unsafe {
        let registered = &*ffi::duckdb_init_get_extra_info(info).cast();
        let bound: &Bound = &*ffi::duckdb_init_get_bind_data(info).cast();
        let pending = (std::thread::current().id() == bound.thread).then(|| run(registered, bound));
        if pending.is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        ffi::duckdb_init_set_init_data(info, leak::<Pending>(pending), Some(free::<Pending>));
        ffi::duckdb_init_set_max_threads(info, 1);
    }
}

unsafe extern "C" fn on_scan(info: ffi::duckdb_function_info, chunk: ffi::duckdb_data_chunk) {
    // SAFETY: the three pointers are those that `register`, `on_bind` and `on_init` set, and one thread scans.
    unsafe {
        let registered: &Registered = &*ffi::duckdb_function_get_extra_info(info).cast();
        let bound = &*ffi::duckdb_function_get_bind_data(info).cast();
        let pending: &mut Pending = &mut *ffi::duckdb_function_get_init_data(info).cast();
        let scanned = match pending.get_or_insert_with(|| run(registered, bound)) {
            Ok(rows) => Error::catch(|| fill(chunk, registered.function.columns, rows)),
            Err(error) => Err(error.clone()),
        };
        if let Err(error) = scanned {
            ffi::duckdb_function_set_error(info, c_message(&error).as_ptr());
        }
    }
}

fn run(Registered { host, function }: &Registered, bound: &Bound) -> Result<std::vec::IntoIter<Vec<Value>>> {
    Error::catch(|| Call::new(*host, function, bound).run(function)).map(Vec::into_iter)
}
