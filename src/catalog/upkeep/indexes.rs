//! The indexes that a PostgreSQL catalog is better off with. DuckLake creates none beyond its primary keys.

use crate::catalog::{Catalog, Dialect};
use crate::model::{Cancel, Result, sql};

struct Advised {
    table: &'static str,
    columns: &'static [&'static str],
    cost: &'static str,
}

const ADVISED: [Advised; 2] = [
    Advised {
        table: "ducklake_file_column_stats",
        columns: &["table_id", "column_id"],
        cost: "each query with a filter reads the statistics of every file in the lake",
    },
    Advised {
        table: "ducklake_data_file",
        columns: &["table_id"],
        cost: "each query reads the list of every file in the lake",
    },
];

#[derive(Clone, Debug, PartialEq)]
pub struct MissingIndex {
    pub table: &'static str,
    pub columns: String,
    /// What is slow without it.
    pub cost: &'static str,
    /// The statement that creates it, to be run on the server.
    pub statement: String,
}

impl Catalog {
    /// None on the other catalog databases.
    pub fn missing_indexes(&self, cancel: &Cancel) -> Result<Vec<MissingIndex>> {
        let mut missing = Vec::new();
        if self.lake.dialect != Dialect::Postgres {
            return Ok(missing);
        }
        for advised in &ADVISED {
            if self.patiently(cancel, |_| self.has_index(advised))? {
                continue;
            }
            let Advised { table, cost, .. } = *advised;
            let columns = advised.columns.join(", ");
            let schema = sql::identifier(&self.lake.metadata_schema);
            let statement = format!("CREATE INDEX CONCURRENTLY ON {schema}.{table} ({columns})");
            missing.push(MissingIndex { table, columns, cost, statement });
        }
        Ok(missing)
    }

    /// Any usable index counts that begins with these columns, whatever its name and their order.
    fn has_index(&self, advised: &Advised) -> Result<bool> {
        let names: Vec<String> = advised.columns.iter().map(|column| sql::text(column)).collect();
        let sql = format!(
            "SELECT 1 FROM pg_catalog.pg_index i
             JOIN pg_catalog.pg_class c ON c.oid = i.indrelid JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
             WHERE n.nspname = $1 AND c.relname = $2 AND i.indisvalid AND i.indpred IS NULL AND $3 = (
                 SELECT count(*) FROM pg_catalog.pg_attribute a WHERE a.attrelid = c.oid AND a.attname IN ({})
                 AND a.attnum = ANY ((i.indkey::SMALLINT[])[0:$3 - 1]))",
            names.join(", ")
        );
        let parameters = [self.lake.metadata_schema.as_str().into(), advised.table.into(), names.len().into()];
        Ok(!self.query(&sql, &parameters, |_| Ok(()))?.is_empty())
    }
}
