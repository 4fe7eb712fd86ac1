//! Reads the rows of a query's result in place.

use libduckdb_sys as ffi;

use super::handle::{Owned, text_of};
use crate::model::{Error, FieldId, FileId, Result, SnapshotId, TableId, Timestamp};

/// One value of a result, which borrows any text from DuckDB.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    /// Also a boolean, which SQLite keeps as a number, and a timestamp's microseconds.
    Int(i64),
    Float(f64),
    Bytes(&'a [u8]),
    Other,
}

/// A Rust type that a cell can be read as. Only an `Option` takes NULL.
pub trait FromCell<'a>: Sized {
    fn from_cell(cell: Cell<'a>) -> Option<Self>;
}

macro_rules! from_cell {
    ($($target:ty: $pattern:pat => $value:expr;)*) => {$(
        impl<'a> FromCell<'a> for $target {
            fn from_cell(cell: Cell<'a>) -> Option<Self> {
                if let $pattern = cell { $value } else { None }
            }
        }
    )*};
}

from_cell! {
    i64: Cell::Int(number) => Some(number);
    u64: Cell::Int(number) => number.try_into().ok();
    bool: Cell::Int(number) => Some(number != 0);
    f64: Cell::Float(number) => Some(number);
    &'a [u8]: Cell::Bytes(bytes) => Some(bytes);
    &'a str: Cell::Bytes(bytes) => str::from_utf8(bytes).ok();
    String: Cell::Bytes(bytes) => str::from_utf8(bytes).ok().map(String::from);
    Timestamp: Cell::Int(micros) => Some(Timestamp(micros));
    SnapshotId: Cell::Int(id) => Some(SnapshotId(id));
    TableId: Cell::Int(id) => Some(TableId(id));
    FileId: Cell::Int(id) => Some(FileId(id));
    FieldId: Cell::Int(id) => Some(FieldId(id));
}

impl<'a, T: FromCell<'a>> FromCell<'a> for Option<T> {
    fn from_cell(cell: Cell<'a>) -> Option<Self> {
        if let Cell::Null = cell { Some(None) } else { T::from_cell(cell).map(Some) }
    }
}

struct ResultVector<'a> {
    name: &'a str,
    kind: ffi::duckdb_type,
    data: *mut std::ffi::c_void,
    validity: *const u64,
}

/// One row of a result. A query gives each expression an alias in lower case, since the databases' own names differ.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    vectors: &'a [ResultVector<'a>],
    row: usize,
}

impl<'a> Row<'a> {
    /// The value of the column with this name.
    pub fn get<T: FromCell<'a>>(&self, name: &str) -> Result<T> {
        // A result has a dozen columns at most, and most names differ in length, so a search is cheaper than a hash.
        let Some(vector) = self.vectors.iter().find(|vector| vector.name == name) else {
            let names: Vec<_> = self.vectors.iter().map(|vector| vector.name).collect();
            return Err(Error::Internal(format!("a query gave no column '{name}', but only {names:?}")));
        };
        let cell = self.cell(vector);
        T::from_cell(cell).ok_or_else(|| {
            let found = if let Cell::Null = cell { "NULL" } else { "a value" };
            Error::Lake(format!("the catalog has {found} where {} is needed", std::any::type_name::<T>()))
        })
    }

    fn cell(&self, vector: &ResultVector) -> Cell<'a> {
        let ResultVector { kind, data, validity, .. } = *vector;
        let row = self.row;
        // SAFETY: a fetched chunk is flat, holds this row in the layout of its type, and outlives `'a`.
        unsafe {
            // A row is NULL where its bit is clear. A vector without NULLs may have no bits.
            if !validity.is_null() && *validity.add(row / 64) & (1 << (row % 64)) == 0 {
                return Cell::Null;
            }
            match kind {
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN => Cell::Int((*data.cast::<u8>().add(row)).into()),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTEGER => Cell::Int((*data.cast::<i32>().add(row)).into()),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP
                | ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP_TZ => Cell::Int(*data.cast::<i64>().add(row)),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE => Cell::Float(*data.cast::<f64>().add(row)),
                ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR | ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB => {
                    let text = data.cast::<ffi::duckdb_string_t>().add(row);
                    let length = ffi::duckdb_string_t_length(*text) as usize;
                    Cell::Bytes(std::slice::from_raw_parts(ffi::duckdb_string_t_data(text).cast(), length))
                }
                _ => Cell::Other,
            }
        }
    }
}

/// # Safety
/// `result` is the live result of a query that succeeded.
pub(super) unsafe fn for_each(result: &mut ffi::duckdb_result, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    // SAFETY: the caller's promise; the result owns the names of its columns.
    let names: Vec<String> = unsafe {
        (0..ffi::duckdb_column_count(result)).map(|column| text_of(ffi::duckdb_column_name(result, column))).collect()
    };
    loop {
        // SAFETY: the caller's promise; the vectors are used only while their chunk is.
        unsafe {
            let chunk = Owned::new(ffi::duckdb_fetch_chunk(*result), ffi::duckdb_destroy_data_chunk);
            if chunk.raw().is_null() {
                return Ok(());
            }
            let mut vectors = Vec::new();
            for (column, name) in (0..).zip(&names) {
                let vector = ffi::duckdb_data_chunk_get_vector(chunk.raw(), column);
                vectors.push(ResultVector {
                    name,
                    kind: ffi::duckdb_column_type(result, column),
                    data: ffi::duckdb_vector_get_data(vector),
                    validity: ffi::duckdb_vector_get_validity(vector),
                });
            }
            for row in 0..ffi::duckdb_data_chunk_get_size(chunk.raw()) as usize {
                visit(Row { vectors: &vectors, row })?;
            }
        }
    }
}
