//! A DuckDB extension that compacts DuckLake tables. `ARCHITECTURE.md` maps the modules.

pub mod catalog;
pub mod compact;
mod functions;
pub mod host;
pub mod model;
pub mod parquet;
pub mod policy;
pub mod rewrite;
pub mod service;
pub mod storage;
pub mod upkeep;

host::entry_point!(lake_compactor_init_c_api, functions::all);
