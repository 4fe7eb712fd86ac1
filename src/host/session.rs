//! Settings. A plain SET holds only for the caller's session, so those by which it reaches files are copied to ours.

use std::ptr::{null, null_mut};

use libduckdb_sys as ffi;

use super::{Connection, Value, c_string, text_of};
use crate::model::Result;

/// How the names of the copied settings begin.
const OF_FILES: [&str; 7] =
    ["s3_", "http", "azure_", "ca_cert_file", "enable_server_cert", "enable_curl_server_cert", "home_directory"];

/// Names and values, which may be keys.
pub(super) type Session = Vec<(String, Value)>;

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

/// What a new connection must be told, given the caller's settings.
pub(super) fn for_caller(new: &Connection, caller: impl Fn(&str) -> Result<Value>) -> Result<Session> {
    // SAFETY: each index is below the count, and the names are static.
    let names = (0..unsafe { ffi::duckdb_config_count() }).map(|index| unsafe {
        let mut name = null();
        ffi::duckdb_get_config_flag(index, &raw mut name, null_mut());
        text_of(name)
    });
    // With this on, every BEGIN of ours would lock the caller's catalogs.
    let mut wanted = vec![("immediate_transaction_mode".into(), Value::Bool(false))];
    for name in names.filter(|name| OF_FILES.iter().any(|start| name.starts_with(start))) {
        let value = caller(&name)?;
        wanted.push((name, value));
    }
    wanted.retain(|(name, value)| new.setting(name).as_ref() != Ok(value));
    Ok(wanted)
}

impl Connection {
    pub fn setting(&self, name: &str) -> Result<Value> {
        // SAFETY: the context is alive.
        unsafe { setting(self.context().0, name) }
    }

    /// A setting that is text, and else nothing.
    pub fn text_setting(&self, name: &str) -> Result<String> {
        Ok(if let Value::Text(text) = self.setting(name)? { text } else { String::new() })
    }

    /// Sets it for this connection, unless it has that value: a locked configuration refuses every SET. The value
    /// never becomes SQL text.
    pub fn set(&self, name: &str, value: &Value) -> Result<()> {
        if self.setting(name)? == *value {
            return Ok(());
        }
        self.execute("SET VARIABLE setting = $1", std::slice::from_ref(value))?;
        self.execute(&format!("SET SESSION {name} = getvariable('setting')"), &[])
    }
}
