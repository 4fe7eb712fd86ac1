//! Files through DuckDB's file system, which brings the user's secrets, every storage scheme and
//! `enable_external_access`. Remote storage needs a transaction open on the connection.

use std::marker::PhantomData;
use std::ptr::null_mut;

use libduckdb_sys as ffi;

use super::connection::Connection;
use super::handle::{Owned, c_string, text_of};
use crate::model::{Error, Result};

struct OpenFile<'c> {
    handle: ffi::duckdb_file_handle,
    path: String,
    connection: PhantomData<&'c Connection>,
}

// SAFETY: a handle may move between threads, and `&mut self` keeps it to one at a time.
unsafe impl Send for OpenFile<'_> {}

impl<'c> OpenFile<'c> {
    fn open(connection: &'c Connection, path: &str, flags: &[ffi::duckdb_file_flag]) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the connection is alive. The wrapper is this thread's own, so its error is too.
        unsafe {
            let system = Owned::new(
                ffi::duckdb_client_context_get_file_system(connection.context().raw()),
                ffi::duckdb_destroy_file_system,
            );
            let options = Owned::new(ffi::duckdb_create_file_open_options(), ffi::duckdb_destroy_file_open_options);
            for &flag in flags {
                ffi::duckdb_file_open_options_set_flag(options.raw(), flag, true);
            }
            let state =
                ffi::duckdb_file_system_open(system.raw(), c_string(path)?.as_ptr(), options.raw(), &raw mut handle);
            if state != ffi::DuckDBSuccess {
                return Err(failure(path, ffi::duckdb_file_system_error_data(system.raw())));
            }
        }
        Ok(Self { handle, path: path.into(), connection: PhantomData })
    }

    fn check(&self, succeeded: bool) -> Result<()> {
        if succeeded {
            return Ok(());
        }
        // SAFETY: the handle is alive.
        Err(unsafe { failure(&self.path, ffi::duckdb_file_handle_error_data(self.handle)) })
    }

    fn close(&mut self) -> Result<()> {
        if self.handle.is_null() {
            return Ok(());
        }
        // SAFETY: the handle is alive until it is set to null.
        let closed = self.check(unsafe { ffi::duckdb_file_handle_close(self.handle) } == ffi::DuckDBSuccess);
        // Destroying closes again, and a failure there would abort the process: such a handle is leaked.
        if closed.is_ok() {
            // SAFETY: as above.
            unsafe { ffi::duckdb_destroy_file_handle(&raw mut self.handle) };
        }
        self.handle = null_mut();
        closed
    }
}

impl Drop for OpenFile<'_> {
    fn drop(&mut self) {
        // Only a reader or an abandoned writer is still open here, and neither has anything to lose.
        let _ = self.close();
    }
}

/// # Safety
/// `error` is alive, and is the caller's to free.
unsafe fn failure(path: &str, error: ffi::duckdb_error_data) -> Error {
    // SAFETY: the caller's promise.
    unsafe {
        let error = Owned::new(error, ffi::duckdb_destroy_error_data);
        Error::storage(path, text_of(ffi::duckdb_error_data_message(error.raw())))
    }
}

/// A file that is open for reading at any offset.
pub struct FileReader<'c>(OpenFile<'c>);

impl<'c> FileReader<'c> {
    pub fn open(connection: &'c Connection, path: &str) -> Result<Self> {
        OpenFile::open(connection, path, &[ffi::duckdb_file_flag_DUCKDB_FILE_FLAG_READ]).map(Self)
    }

    pub fn size(&mut self) -> Result<u64> {
        // SAFETY: the handle is alive.
        let size = unsafe { ffi::duckdb_file_handle_size(self.0.handle) };
        self.0.check(size >= 0)?;
        Ok(size as u64)
    }

    /// Appends exactly `length` bytes from `offset` to `buffer`.
    pub fn read(&mut self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> Result<()> {
        let OpenFile { handle, path, .. } = &self.0;
        buffer.try_reserve_exact(length).map_err(|error| Error::storage(path, error))?;
        let end = buffer.len() + length;
        // SAFETY: the handle is alive, and the buffer grows only by the bytes that were read into its spare room.
        unsafe {
            self.0.check(ffi::duckdb_file_handle_seek(*handle, offset as i64) == ffi::DuckDBSuccess)?;
            while buffer.len() < end {
                let wanted = (end - buffer.len()) as i64;
                let read =
                    ffi::duckdb_file_handle_read(*handle, buffer.spare_capacity_mut().as_mut_ptr().cast(), wanted);
                self.0.check(read >= 0)?;
                if read == 0 {
                    return Err(Error::storage(path, "it ends early"));
                }
                buffer.set_len(buffer.len() + read.min(wanted) as usize);
            }
        }
        Ok(())
    }
}

/// A writer that is dropped unfinished leaves a partial file, also in remote storage.
pub struct FileWriter<'c>(OpenFile<'c>);

impl<'c> FileWriter<'c> {
    pub fn create(connection: &'c Connection, path: &str) -> Result<Self> {
        let flags = [ffi::duckdb_file_flag_DUCKDB_FILE_FLAG_WRITE, ffi::duckdb_file_flag_DUCKDB_FILE_FLAG_CREATE];
        OpenFile::open(connection, path, &flags).map(Self)
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            // SAFETY: the handle is alive, and the slice has that length.
            let written =
                unsafe { ffi::duckdb_file_handle_write(self.0.handle, bytes.as_ptr().cast(), bytes.len() as i64) };
            self.0.check(written > 0)?;
            bytes = bytes.get(written as usize..).unwrap_or_default();
        }
        Ok(())
    }

    /// Closing completes an upload. A local file is not yet synced by it.
    pub fn finish(mut self) -> Result<()> {
        self.0.close()
    }
}
