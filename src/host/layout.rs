//! Everything that relies on the layout of DuckDB's objects, where its C API has no way. Each reliance is
//! checked at load or gated by version.

use std::ffi::c_void;
use std::ptr::null_mut;

use libduckdb_sys as ffi;

use super::Connection;
use super::value::simple_type;
use crate::model::{Error, Result};

/// The database instance, without a hold on it: a connection kept from load would keep the lake locked for good.
#[derive(Clone, Copy)]
pub(super) struct Instance(*mut c_void);

impl Instance {
    /// # Safety
    /// Both handles are those that DuckDB passed to the entry point, which is still running.
    pub unsafe fn find(info: ffi::duckdb_extension_info, database: ffi::duckdb_database) -> Result<Self> {
        // SAFETY: the caller's promise, and the extension info begins with a reference to the instance.
        let (instance, expected) = unsafe { (Self::of(database), *info.cast::<*mut c_void>()) };
        if instance.0 != expected {
            return Err(Error::Database("this build of DuckDB is laid out unlike those that are tested".into()));
        }
        Ok(instance)
    }

    /// # Safety
    /// The handle is alive.
    pub unsafe fn of(database: ffi::duckdb_database) -> Self {
        // SAFETY: the handle points at a shared pointer to an object that begins with the instance's pointer.
        Self(unsafe { **database.cast::<*mut *mut c_void>() })
    }

    pub fn id(self) -> usize {
        self.0.addr()
    }

    /// # Safety
    /// The instance is alive.
    pub unsafe fn connect(self) -> Result<ffi::duckdb_connection> {
        // Two shared pointers without a control block, which `duckdb_connect` only reads through.
        let mut database = [self.0, null_mut()];
        let mut wrapper = [database.as_mut_ptr().cast::<c_void>(), null_mut()];
        let mut connection = null_mut();
        // SAFETY: the caller's promise, and the layout that `find` checked.
        match unsafe { ffi::duckdb_connect(wrapper.as_mut_ptr().cast(), &raw mut connection) } {
            ffi::DuckDBSuccess => Ok(connection),
            _ => Err(Error::Database("DuckDB refused another connection to the database".into())),
        }
    }
}

/// Lets a table function take further positional arguments. On 2.0 its named parameters must be declared first.
///
/// # Safety
/// `function` is alive.
pub(super) unsafe fn allow_optional_argument(function: ffi::duckdb_table_function, version: [u32; 3]) {
    // In these versions, scalar and table functions keep their parameters in the same place.
    if matches!(version, [1, 5, _] | [2, 0, _]) {
        let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
        // SAFETY: the caller's promise, and the version.
        unsafe { ffi::duckdb_scalar_function_set_varargs(function.cast(), any.0) };
    }
}

/// The byte of a client context that an interrupt sets. The C API cannot ask for it, and DuckDB itself looks only
/// between chunks.
#[derive(Clone, Copy)]
pub(super) struct InterruptFlag {
    offset: usize,
    raised: u8,
}

impl InterruptFlag {
    /// Far less than a context's size.
    const SEARCHED: usize = 128;

    /// Interrupts an idle connection, and sees which one byte changes.
    pub fn find(idle: &Connection) -> Option<Self> {
        let context = idle.context();
        // SAFETY: the context is alive, and larger than what is read.
        let bytes = || std::array::from_fn::<_, { Self::SEARCHED }, _>(|offset| unsafe { byte(context.0, offset) });
        let before = bytes();
        idle.interrupt();
        let after = bytes();
        let mut changed = (0..Self::SEARCHED).filter(|&offset| before[offset] != after[offset]);
        changed.next().filter(|_| changed.next().is_none()).map(|offset| Self { offset, raised: after[offset] })
    }

    /// # Safety
    /// `context` is alive.
    pub unsafe fn is_raised(self, context: ffi::duckdb_client_context) -> bool {
        // SAFETY: the caller's promise.
        unsafe { byte(context, self.offset) == self.raised }
    }
}

/// # Safety
/// `context` is alive, and has that many bytes.
unsafe fn byte(context: ffi::duckdb_client_context, offset: usize) -> u8 {
    // SAFETY: the handle points at a reference to the context.
    unsafe { (*context.cast::<*const u8>()).add(offset).read_volatile() }
}
