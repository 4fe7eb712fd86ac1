//! Merges the table `main.t` with `datafusion-ducklake`. The arguments are an SQLite catalog and a target size in bytes.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::prelude::SessionContext;
use datafusion_ducklake::{DuckLakeCatalog, DuckLakeTable, MergeOptions, SqliteMetadataProvider, SqliteMetadataWriter};

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let address = arguments.next().context("the catalog's address is missing")?;
    let target_file_size = arguments.next().context("the target size is missing")?.parse()?;

    let reader = Arc::new(SqliteMetadataProvider::new(&address).await?);
    let writer = Arc::new(SqliteMetadataWriter::new_with_init(&address).await?);
    let session = SessionContext::new();
    DuckLakeCatalog::register(&session, "lake", DuckLakeCatalog::with_writer(reader, writer)?);

    let provider = session.table_provider("lake.main.t").await?;
    let provider: &dyn Any = provider.as_ref();
    let table: &DuckLakeTable = provider.downcast_ref().context("main.t is no table of a DuckLake")?;
    // By default it stops after 1,024 files, where the other contenders take all.
    let options = MergeOptions { target_file_size, max_merged_files: usize::MAX, ..MergeOptions::default() };
    table.merge_adjacent_files(&session.state(), options).await?;
    Ok(())
}
