//! Has DuckDB write inputs anew as a staged file, which then is an input like any other. So sizes, statistics,
//! deletes and encryption are handled in one place.

use super::key_sql;
use super::projection::{Purpose, doubles};
use super::scan::{self, ORIGIN, ROW_ID, SNAPSHOT, Scan, Selected};
use super::session::{Engine, ShapedFile};
use crate::host::{Connection, Value};
use crate::model::{Column, ColumnType, DataFile, DeleteFile, FieldId, Key, Result, StoredFile, size, sql};
use crate::rewrite::columns::WriteSettings;
use crate::rewrite::input::{DeletedRows, Reader, deletes};
use crate::rewrite::output::{Dates, write_delete_file};
use crate::storage::Staging;

/// Has the engine write one task's staged files.
#[derive(Clone, Copy)]
pub struct Stager<'a> {
    pub engine: Engine<'a>,
    pub staging: &'a Staging<'a>,
    /// Whether DuckDB may shred variants as it sees fit.
    pub shred: bool,
}

/// A column that no output gets. Rows are ordered or routed by it.
pub struct Computed {
    pub column: Column,
    /// Over today's columns.
    pub sql: String,
}

impl Stager<'_> {
    /// All these inputs as one file. There is at least one.
    pub(super) fn stage(&self, inputs: &[ShapedFile], computed: &[Computed]) -> Result<DataFile> {
        // DuckDB does not look at checksums, and would pass damage on as if it were data.
        for input in inputs {
            let reader = Reader::open_footer(self.engine.files, &input.file.stored)?;
            if may_have_checksums(&reader) {
                reader.check_checksums()?;
            }
        }
        let sequences = scan::sequences(inputs);
        if sequences.len() == 1 {
            return self.stage_sequence(inputs, computed);
        }
        let mut staged = Vec::new();
        for sequence in sequences {
            staged.push(self.stage_sequence(sequence, &[])?);
        }
        self.stage(&self.engine.shapes(&staged)?, computed)
    }

    fn stage_sequence(&self, inputs: &[ShapedFile], computed: &[Computed]) -> Result<DataFile> {
        let task = self.engine.task;
        let mut scan = Scan::new(self.engine.connect()?);
        let shapes: Vec<_> = inputs.iter().map(|input| &*input.shape).collect();
        let doubles = doubles(&shapes, &task.columns);
        let mut selected =
            Selected { by_id: &task.columns, purpose: Purpose::Write { doubles: &doubles }, by_name: &[] };
        if !computed.is_empty() {
            key_sql::find_macros(&scan.connection, &task.definition)?;
            selected.by_name = &task.definition.columns;
        }
        let source = scan.query(inputs, selected)?;

        // The task's columns have no ids here, and are found again by their position.
        let mut columns: Vec<_> = task.columns.iter().map(|column| scan::name_of(column.id)).collect();
        let mut field_ids = Vec::new();
        let mut add_column = |sql: &str, field: FieldId| {
            columns.push(format!("{sql} AS __staged_{field}"));
            field_ids.push(format!("__staged_{field}: {field}"));
        };
        add_column(ROW_ID, FieldId::ROW_ID);
        add_column(SNAPSHOT, FieldId::SNAPSHOT_ID);
        for Computed { sql, column } in computed {
            add_column(sql, column.id);
        }
        let has_deletes = inputs.iter().any(|input| !input.file.deletes.is_empty());
        if has_deletes {
            add_column(ORIGIN, FieldId::DELETED_POSITION);
        }

        let mut query = format!("SELECT {} FROM ({source})", columns.join(", "));
        // Threads that are ahead hold their rows until it is their turn, within the database's limit alone. A window
        // has one thread read them all, and so only one row group is held.
        if size::parse(&scan.connection.text_setting("memory_limit")?).is_ok_and(|all| self.engine.limits.memory < all)
        {
            query += " QUALIFY row_number() OVER () IS NOT NULL";
        }
        let shredding = if self.shred { String::new() } else { without_shredding(&task.columns) };
        let options = format!("FIELD_IDS {{{}}}{shredding}", field_ids.join(", "));
        let files = || inputs.iter().map(|input| input.file);
        let mut staged = DataFile {
            stored: self.copy(&scan, &query, &options, inputs)?,
            rows: files().map(|file| file.rows).sum(),
            begin: files().map(|file| file.begin).min().unwrap_or_default(),
            last: files().map(|file| file.last).max().unwrap_or_default(),
            hole: files().min_by_key(|file| file.begin).and_then(|file| file.hole),
            ..DataFile::default()
        };
        if has_deletes {
            staged.deletes.files.extend(self.follow_deletes(inputs, &staged)?);
        }
        Ok(staged)
    }

    /// Writes a query's rows with the table's settings, so that the staged file's row groups can be copied.
    pub(super) fn copy(&self, scan: &Scan, query: &str, options: &str, inputs: &[ShapedFile]) -> Result<StoredFile> {
        let settings = WriteSettings::of(self.engine.task.table())?;
        let draft = self.staging.create()?;
        let path = draft.path.clone();
        draft.finish()?;
        let (statement, key) = copy_statement(&scan.connection, query, &path, settings, options)?;
        self.engine.run(&scan.connection, &statement, inputs, |_| Ok(()))?;
        Ok(StoredFile { size: self.engine.files.storage.size(&path)?, path, footer_size: 0, key })
    }

    /// A delete file for a staged file, whose last column is each row's origin.
    fn follow_deletes(&self, inputs: &[ShapedFile], staged: &DataFile) -> Result<Option<DeleteFile>> {
        let files = self.engine.files;
        let by_origin = deletes::by_origin(files, self.engine.task.history, inputs.iter().map(|input| input.file))?;
        let reader = Reader::open_footer(files, &staged.stored)?;
        let mut deleted = DeletedRows::default();
        for (row_group, rows) in reader.row_groups().into_iter().enumerate() {
            let origins = reader.integers(row_group, reader.schema().num_columns() - 1)?;
            let moves = origins.into_iter().map(|origin| origin as u64).zip(rows);
            let moves = moves.filter(|(origin, _)| by_origin.positions().contains(*origin));
            deleted.extend(by_origin.moved(&moves.collect()));
        }
        if deleted.is_empty() {
            return Ok(None);
        }
        let settings = WriteSettings::of(self.engine.task.table())?;
        let draft = self.staging.create()?;
        let written = write_delete_file(draft, settings, &staged.stored.path, &deleted, Dates::OfEachDelete)?;
        Ok(Some(DeleteFile::from(&written)))
    }
}

/// DuckDB writes none, so its files need not be read twice.
fn may_have_checksums(reader: &Reader) -> bool {
    !reader.metadata.file_metadata().created_by().is_some_and(|writer| writer.starts_with("DuckDB"))
}

/// The COPY that writes a query's rows to a staged file on this connection, and the file's key in an encrypted lake.
pub(super) fn copy_statement(
    connection: &Connection,
    query: &str,
    path: &str,
    settings: WriteSettings,
    options: &str,
) -> Result<(String, Option<Key>)> {
    let mut options = format!(
        "FORMAT parquet, USE_TMP_FILE false, PRESERVE_ORDER true, GEOPARQUET_VERSION 'NONE', COMPRESSION '{}', \
         PARQUET_VERSION 'V{}', ROW_GROUP_SIZE {}, {options}",
        settings.codec.name(),
        settings.version.unwrap_or(1),
        settings.row_group_rows
    );
    if let (Some(level), "zstd") = (settings.level, settings.codec.name()) {
        options += &format!(", COMPRESSION_LEVEL {level}");
    }
    let key = if settings.encrypted { Some(Key::generate()?) } else { None };
    if let Some(key) = &key {
        connection.execute("SET VARIABLE staged_key = $1", &[Value::Blob(key.0.to_vec())])?;
        options += ", ENCRYPTION_CONFIG {'footer_key_value': getvariable('staged_key')}";
    }
    Ok((format!("COPY ({query}) TO {} ({options})", sql::text(path)), key))
}

/// A further option for COPY. There is no way to ask for no shredding, but asking for booleans leaves all other
/// values whole.
pub(super) fn without_shredding(columns: &[Column]) -> String {
    let variants = columns.iter().filter(|column| column.kind == ColumnType::Variant);
    let entries: Vec<_> = variants.map(|column| format!("{}: 'BOOLEAN'", scan::name_of(column.id))).collect();
    if entries.is_empty() { String::new() } else { format!(", SHREDDING {{{}}}", entries.join(", ")) }
}
