//! A DuckDB extension that compacts DuckLake tables. `ARCHITECTURE.md` maps the modules.

pub mod catalog;
pub mod compact;
mod functions;
pub mod host;
pub mod model;
pub mod policy;
pub mod rewrite;
pub mod service;

host::entry_point!(lake_compactor_init_c_api, functions::all);
