//! Writes a function's rows into DuckDB's vectors.

use libduckdb_sys as ffi;

use super::value::{Type, Value, interval};
use crate::model::{Error, Result};

/// The names and types of a function's result.
pub type Columns = &'static [(&'static str, Type)];

/// Moves rows into a chunk until it is full.
///
/// # Safety
/// `chunk` is a table function's empty output, with these columns.
pub(super) unsafe fn fill(
    chunk: ffi::duckdb_data_chunk,
    columns: Columns,
    rows: impl Iterator<Item = Vec<Value>>,
) -> Result<()> {
    // SAFETY: the chunk has these columns and room for a vector's size of rows, and each value is written only
    // into a vector of its type.
    unsafe {
        let mut count = 0;
        for row in rows.take(ffi::duckdb_vector_size() as usize) {
            if row.len() != columns.len() {
                return Err(Error::Internal(format!("a row has {} of {} columns", row.len(), columns.len())));
            }
            for (number, value) in row.iter().enumerate() {
                let (_, kind) = columns[number];
                write(ffi::duckdb_data_chunk_get_vector(chunk, number as u64), count, kind, value)?;
            }
            count += 1;
        }
        ffi::duckdb_data_chunk_set_size(chunk, count);
    }
    Ok(())
}

unsafe fn write(vector: ffi::duckdb_vector, row: u64, kind: Type, value: &Value) -> Result<()> {
    // SAFETY: the promise of `fill`; a list's child is given room before it is written.
    unsafe {
        let data = ffi::duckdb_vector_get_data(vector);
        let at = row as usize;
        match (value, kind) {
            (Value::Null, _) => {
                ffi::duckdb_vector_ensure_validity_writable(vector);
                ffi::duckdb_validity_set_row_invalid(ffi::duckdb_vector_get_validity(vector), row);
                if let Type::Struct(fields) = kind {
                    for (number, &(_, kind)) in (0..).zip(fields) {
                        write(ffi::duckdb_struct_vector_get_child(vector, number), row, kind, value)?;
                    }
                }
            }
            (Value::Bool(flag), Type::Bool) => data.cast::<bool>().add(at).write(*flag),
            (Value::Int(number), Type::Int) => data.cast::<i64>().add(at).write(*number),
            (Value::Float(number), Type::Float) => data.cast::<f64>().add(at).write(*number),
            (Value::Time(time), Type::Time) => data.cast::<i64>().add(at).write(time.0),
            (Value::Interval(micros), Type::Interval) => {
                data.cast::<ffi::duckdb_interval>().add(at).write(interval(*micros))
            }
            (Value::Text(text), Type::Text) => {
                ffi::duckdb_vector_assign_string_element_len(vector, row, text.as_ptr().cast(), text.len() as u64);
            }
            (Value::List(items), Type::List(item)) => {
                let offset = ffi::duckdb_list_vector_get_size(vector);
                let length = items.len() as u64;
                ffi::duckdb_list_vector_reserve(vector, offset + length);
                ffi::duckdb_list_vector_set_size(vector, offset + length);
                data.cast::<ffi::duckdb_list_entry>().add(at).write(ffi::duckdb_list_entry { offset, length });
                for (place, value) in (offset..).zip(items) {
                    write(ffi::duckdb_list_vector_get_child(vector), place, *item, value)?;
                }
            }
            (Value::Struct(values), Type::Struct(fields)) if values.len() == fields.len() => {
                for (number, (_, value)) in values.iter().enumerate() {
                    let (_, kind) = fields[number];
                    write(ffi::duckdb_struct_vector_get_child(vector, number as u64), row, kind, value)?;
                }
            }
            _ => return Err(Error::Internal(format!("a result does not fit the type {kind:?}"))),
        }
    }
    Ok(())
}
