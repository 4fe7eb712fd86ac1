//! A DuckDB extension that compacts DuckLake tables. `ARCHITECTURE.md` maps the modules.

pub mod catalog;
pub mod host;
pub mod model;
pub mod policy;
