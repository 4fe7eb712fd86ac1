//! Settings. A plain SET holds only for the caller's session, so those by which it reaches files are copied to ours.

use std::ptr::{null, null_mut};

use libduckdb_sys as ffi;

use super::handle::{c_string, text_of};
use super::value::Value;
use crate::model::Result;

/// How the names of the copied settings begin.
const OF_FILES: [&str; 7] =
    ["s3_", "http", "azure_", "ca_cert_file", "enable_server_cert", "enable_curl_server_cert", "home_directory"];

/// It is never printed, since its value may be a key.
pub(super) struct Setting {
    pub name: String,
    pub value: Value,
}

/// An unknown setting is NULL.
///
/// # Safety
/// `context` is alive.
pub(super) unsafe fn setting(context: ffi::duckdb_client_context, name: &str) -> Result<Value> {
    // SAFETY: the caller's promise, and the value is ours to free.
    unsafe {
        let value = ffi::duckdb_client_context_get_config_option(context, c_string(name)?.as_ptr(), null_mut());
        Ok(if value.is_null() { Value::Null } else { Value::take(value) })
    }
}

/// The settings that a connection must have to work for a caller.
///
/// # Safety
/// `caller` is alive.
pub(super) unsafe fn settings_for(caller: ffi::duckdb_client_context) -> Result<Vec<Setting>> {
    // With this on, every BEGIN of ours would lock the caller's catalogs.
    let mut settings = vec![Setting { name: "immediate_transaction_mode".into(), value: Value::Bool(false) }];
    for name in names_of_all_settings() {
        if OF_FILES.iter().any(|start| name.starts_with(start)) {
            // SAFETY: the caller's promise.
            let value = unsafe { setting(caller, &name) }?;
            settings.push(Setting { name, value });
        }
    }
    Ok(settings)
}

fn names_of_all_settings() -> Vec<String> {
    let mut names = Vec::new();
    // SAFETY: each index is below the count, and the names are static.
    unsafe {
        for index in 0..ffi::duckdb_config_count() {
            let mut name = null();
            ffi::duckdb_get_config_flag(index, &raw mut name, null_mut());
            names.push(text_of(name));
        }
    }
    names
}
