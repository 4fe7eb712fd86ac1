//! Everything that relies on the layout of DuckDB's objects, where its C API has no way.
//!
//! Each reliance is reached only through an `Abi`, which exists only on a tested release series. Since patch releases
//! come untested, each is also checked at load.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU8, Ordering};

use libduckdb_sys as ffi;

use super::value::simple_type;
use crate::model::{Error, Result};

/// The release series on which the reliances are tested. Add one only with its entry in `test_versions.py`.
const TESTED: [Abi; 2] = [Abi { series: [1, 5], pushdown_to_tail: 7 }, Abi { series: [2, 0], pushdown_to_tail: 15 }];
/// Before this version the C API's function table has other entries.
const OLDEST: [u32; 3] = [1, 5, 2];

/// The layout of a tested series.
#[derive(Clone, Copy, Debug)]
pub(super) struct Abi {
    /// The major and the minor version.
    series: [u32; 2],
    /// The bytes from a table function's pushdown flag to its `TableFunctionTail`.
    pushdown_to_tail: usize,
}

/// The error for a check at load that has failed.
pub(super) fn unlike_tested_builds() -> Error {
    Error::Database("this build of DuckDB is laid out unlike those that lake_compactor is tested with".into())
}

impl Abi {
    /// Takes a version such as `v1.5.5` or `v2.0.0-dev12`. A later series is refused: its stable API gives no
    /// connection of our own to a function, and one that is kept from load would lock the lake for good.
    pub fn of_version(name: &str) -> Result<Self> {
        let mut version = [0; 3];
        for (number, text) in version.iter_mut().zip(name.trim_start_matches('v').split(['.', '-'])) {
            *number = text.parse().unwrap_or(0);
        }
        if version < OLDEST {
            return Err(Error::Database(format!("lake_compactor needs DuckDB 1.5.2 or later, and this is {name}")));
        }
        if let Some(abi) = TESTED.into_iter().find(|abi| version.starts_with(&abi.series)) {
            return Ok(abi);
        }
        let tested = TESTED.map(|Abi { series: [major, minor], .. }| format!("{major}.{minor}")).join(" and ");
        Err(Error::Database(format!(
            "this release of lake_compactor is tested only with DuckDB {tested}, and this is {name}; upgrade \
             lake_compactor, or compact the lake from one of those versions"
        )))
    }

    /// The database that is loading us.
    ///
    /// # Safety
    /// Both handles are those that DuckDB passed to the entry point, which is still running.
    pub unsafe fn instance(self, info: ffi::duckdb_extension_info, database: ffi::duckdb_database) -> Result<Instance> {
        // SAFETY: the handle points at a shared pointer to an object that begins with the instance's pointer.
        let instance = Instance(unsafe { **database.cast::<*mut *mut c_void>() });
        // SAFETY: the extension info begins with a reference to the instance.
        let expected = unsafe { *info.cast::<*mut c_void>() };
        if instance.0 == expected { Ok(instance) } else { Err(unlike_tested_builds()) }
    }

    /// Lets a table function take further positional arguments. On 2.0 its named parameters must be declared first.
    /// The caller checks that it has worked, by binding a call.
    ///
    /// # Safety
    /// `function` is alive.
    pub unsafe fn allow_optional_arguments(self, function: ffi::duckdb_table_function) {
        let any = simple_type(ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY);
        // SAFETY: the caller's promise, and scalar and table functions keep their parameters in the same place.
        unsafe { ffi::duckdb_scalar_function_set_varargs(function.cast(), any.raw()) };
    }

    /// Has DuckDB initialise a table function while it schedules the query, which is on the caller's thread. If one of
    /// its own threads ran the function, the caller's would spin until it ended. Where the fields are not as expected,
    /// nothing is changed: that costs only CPU.
    ///
    /// # Safety
    /// `function` is alive.
    pub unsafe fn initialise_on_callers_thread(self, function: ffi::duckdb_table_function) {
        const INSERTION_ORDER: u8 = 1;
        const ON_EXECUTE: u32 = 0;
        const ON_SCHEDULE: u32 = 1;
        // SAFETY: the caller's promise. In this series, the object has these fields at that distance from the flag.
        unsafe {
            let Some(offset) = offset_of_pushdown_flag(function) else { return };
            let tail = function.cast::<u8>().add(offset + self.pushdown_to_tail).cast::<TableFunctionTail>();
            if !tail.is_aligned() {
                return;
            }
            let is_as_expected = (*tail).info.iter().all(|pointer| !pointer.is_null())
                && (*tail).order_preservation == INSERTION_ORDER
                && (*tail).initialisation == ON_EXECUTE;
            if is_as_expected {
                (*tail).initialisation = ON_SCHEDULE;
            }
        }
    }

    /// Interrupts an idle connection, and sees which one byte of its context changes.
    ///
    /// # Safety
    /// Both are alive, and the context is the connection's.
    pub unsafe fn interrupt_flag(
        self,
        idle: ffi::duckdb_connection,
        context: ffi::duckdb_client_context,
    ) -> Option<InterruptFlag> {
        // Far less than a context's size.
        const SEARCHED: usize = 128;
        // SAFETY: the caller's promise, and the context is larger than what is read. No other thread uses it.
        let bytes = || unsafe { byte_of(context, 0).cast::<[u8; SEARCHED]>().read_volatile() };
        let before = bytes();
        // SAFETY: the caller's promise.
        unsafe { ffi::duckdb_interrupt(idle) };
        let after = bytes();
        let changed: Vec<_> = (0..SEARCHED).filter(|&offset| before[offset] != after[offset]).collect();
        let [offset] = changed[..] else { return None };
        Some(InterruptFlag { offset, raised: after[offset] })
    }
}

/// Fields near the end of DuckDB's `TableFunction`.
#[repr(C)]
struct TableFunctionTail {
    /// A shared pointer.
    info: [*const c_void; 2],
    order_preservation: u8,
    initialisation: u32,
}

/// Finds the first byte that follows `duckdb_table_function_supports_projection_pushdown`, and reads none beyond it.
///
/// # Safety
/// `function` is alive.
unsafe fn offset_of_pushdown_flag(function: ffi::duckdb_table_function) -> Option<usize> {
    const SEARCHED: usize = 1024;
    // SAFETY: the caller's promise, and the flag is inside the object.
    let byte_with = |flag, offset| unsafe {
        ffi::duckdb_table_function_supports_projection_pushdown(function, flag);
        function.cast::<u8>().add(offset).read_volatile()
    };
    (1..SEARCHED).find(|&offset| byte_with(true, offset) != byte_with(false, offset))
}

/// The database instance, without a hold on it: a connection kept from load would keep the lake locked for good.
#[derive(Clone, Copy)]
pub(super) struct Instance(*mut c_void);

impl Instance {
    /// Tells the open databases apart.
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
        // SAFETY: the caller's promise, and the layout that `Abi::instance` checked.
        match unsafe { ffi::duckdb_connect(wrapper.as_mut_ptr().cast(), &raw mut connection) } {
            ffi::DuckDBSuccess => Ok(connection),
            _ => Err(Error::Database("DuckDB refused another connection to the database".into())),
        }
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
    /// # Safety
    /// `context` is alive.
    pub unsafe fn is_raised(self, context: ffi::duckdb_client_context) -> bool {
        // SAFETY: the caller's promise. The byte is an atomic of DuckDB's, which any thread may set.
        let flag = unsafe { AtomicU8::from_ptr(byte_of(context, self.offset)) };
        flag.load(Ordering::Relaxed) == self.raised
    }
}

/// # Safety
/// `context` is alive, and has that many bytes.
unsafe fn byte_of(context: ffi::duckdb_client_context, offset: usize) -> *mut u8 {
    // SAFETY: the handle points at a reference to the context.
    unsafe { (*context.cast::<*mut u8>()).add(offset) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        for name in ["v1.5.2", "v1.5.10", "v2.0.0-dev12", "v2.0.1"] {
            assert!(Abi::of_version(name).is_ok(), "{name}");
        }
        assert!(Abi::of_version("v1.5.1").unwrap_err().to_string().contains("1.5.2 or later, and this is v1.5.1"));
    }

    #[test]
    fn an_untested_series_is_refused_by_name() {
        for name in ["v1.6.0", "v2.1.0", "v2.1.0-dev3", "v2.10.0", "v3.0.0"] {
            let message = Abi::of_version(name).unwrap_err().to_string();
            assert!(message.contains(&format!("only with DuckDB 1.5 and 2.0, and this is {name};")));
        }
    }
}
