//! Has DuckDB cast, fill, sort or reshred rows into a staged file, which then is an input like any other. So sizes,
//! statistics, deletes and keys are handled in one place.

use super::binding::bind;
use super::drafts::Drafts;
use super::layout::{Layout, Options, internal_column};
use super::native::output_columns;
use super::projection::{Purpose, doubles};
use super::reader::Reader;
use super::scan::{self, ORIGIN, ROW_ID, SNAPSHOT, Scan, Shaped};
use super::{Context, deletes, sort_keys, sorting};
use crate::host::Connection;
use crate::model::{
    Column, ColumnType, DataFile, Delete, Deletes, FieldId, Key, Result, StoredFile, Task, is_remote, sql,
};

/// Beyond this many stretches of misfits, one statement for all inputs is faster.
const MOST_STRETCHES: usize = 8;

pub struct Engine<'a> {
    pub context: &'a Context,
    pub task: &'a Task,
    /// Of the staged files.
    pub drafts: &'a Drafts<'a>,
    /// Whether DuckDB may shred variants as it sees fit.
    pub shred: bool,
}

/// What one statement does about the order of the rows.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Unsorted,
    Sort,
    AddKey,
    SortByKey,
}

/// Whether the output takes the way in which a field is stored from its first input.
fn has_several_forms(column: &Column) -> bool {
    let own = matches!(column.kind, ColumnType::Variant | ColumnType::Geometry | ColumnType::Integer { bits: 128, .. });
    own || column.children.iter().any(has_several_forms)
}

impl Engine<'_> {
    /// The inputs, with those that do not fit the output staged.
    pub fn stage_misfits(&self) -> Result<Vec<DataFile>> {
        let (task, columns) = (self.task, output_columns(self.task, true));
        if task.columns.iter().any(has_several_forms) {
            return self.stage_all();
        }
        let layout = Layout::new(&columns, None, Options::of(&task.definition.table)?)?;
        let inputs = scan::shapes(self.context, task, &task.inputs)?;
        let fits = |input: &Shaped| bind(&input.shape, &columns, &layout).is_some();
        let runs: Vec<_> =
            inputs.chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.shape, &b.shape) || fits(a) == fits(b)).collect();
        if runs.len() > 2 * MOST_STRETCHES {
            return self.stage_together(&inputs);
        }
        let mut ready = Vec::new();
        for run in runs {
            ready.extend(if fits(&run[0]) {
                run.iter().map(|input| input.file.clone()).collect()
            } else {
                self.stage_together(run)?
            });
        }
        Ok(ready)
    }

    /// All inputs as one file, in the order of the table's sort keys.
    pub fn stage_all(&self) -> Result<Vec<DataFile>> {
        self.stage_together(&scan::shapes(self.context, self.task, &self.task.inputs)?)
    }

    /// As `stage_all`, but `None` if no row would move.
    pub fn stage_unsorted(&self) -> Result<Option<Vec<DataFile>>> {
        let (context, task) = (self.context, self.task);
        if task.definition.sort.is_empty() {
            return Ok(None);
        }
        let inputs = scan::shapes(context, task, &task.inputs)?;
        (!sort_keys::is_in_order(context, &task.definition, &inputs)?).then(|| self.stage_together(&inputs)).transpose()
    }

    fn stage_together(&self, inputs: &[Shaped]) -> Result<Vec<DataFile>> {
        match scan::stretches(inputs)[..] {
            [] => Ok(Vec::new()),
            [_] if self.task.definition.sort.is_empty() => {
                Ok(vec![self.stage(self.scan()?, inputs, Pass::Unsorted)?])
            }
            [_] => Ok(vec![self.sort(inputs)?]),
            ref stretches => {
                let staged = stretches.iter().map(|stretch| self.stage(self.scan()?, stretch, Pass::Unsorted));
                self.stage_together(&scan::shapes(self.context, self.task, &staged.collect::<Result<Vec<_>>>()?)?)
            }
        }
    }

    fn scan(&self) -> Result<Scan> {
        Scan::of(self.context, &self.task.definition.table)
    }

    fn sort(&self, inputs: &[Shaped]) -> Result<DataFile> {
        let (definition, scan) = (&self.task.definition, self.scan()?);
        sorting::prepare(&scan.connection, definition)?;
        let databases = sorting::databases(self.context, &scan.connection, definition, inputs)?;
        if databases.is_empty() {
            return self.stage(scan, inputs, Pass::Sort);
        }
        let _alone = self.context.large_sort.lock();
        let keyed = [self.stage(scan, inputs, Pass::AddKey)?];
        let keyed = scan::shapes(self.context, self.task, &keyed)?;
        for settings in databases {
            match self.stage(Scan::new(Connection::to_new_database(&settings)?), &keyed, Pass::SortByKey) {
                Err(error) if error.to_string().contains("Out of Memory") => {}
                sorted => return sorted,
            }
        }
        self.stage(self.scan()?, &keyed, Pass::SortByKey)
    }

    fn stage(&self, mut scan: Scan, inputs: &[Shaped], pass: Pass) -> Result<DataFile> {
        let (task, table, sort) = (self.task, &self.task.definition.table, &self.task.definition.sort);
        let sort_key = internal_column(FieldId::SORT_KEY, "", ColumnType::Blob);
        let key_name = scan::name_of(&sort_key);
        let read: Vec<_> = task.columns.iter().cloned().chain((pass == Pass::SortByKey).then_some(sort_key)).collect();
        let doubles = doubles(&inputs.iter().map(|input| &*input.shape).collect::<Vec<_>>(), &task.columns);
        let named = if matches!(pass, Pass::Sort | Pass::AddKey) { &task.definition.columns[..] } else { &[] };
        let mut source = format!("({})", scan.query(inputs, &read, Purpose::Write(&doubles), named)?);
        let mut internal = vec![(ROW_ID, FieldId::ROW_ID), (SNAPSHOT, FieldId::SNAPSHOT_ID)];
        match pass {
            Pass::Unsorted => {}
            Pass::Sort => source += &format!(" ORDER BY {}", sort_keys::order(sort)),
            Pass::AddKey => {
                source = format!("(SELECT *, {} AS {key_name} FROM {source})", sort_keys::key(sort, ORIGIN));
                internal.push((&key_name, FieldId::SORT_KEY));
            }
            Pass::SortByKey => source += &format!(" ORDER BY {key_name}"),
        }
        let has_deletes = inputs.iter().any(|input| !input.file.deletes.is_empty());
        internal.extend(has_deletes.then_some((ORIGIN, FieldId::DELETED_POSITION)));
        let selected: Vec<_> =
            task.columns.iter().map(scan::name_of).chain(internal.iter().map(|column| column.0.into())).collect();

        let key = table.is_encrypted().then(Key::generate).transpose()?;
        let ids: Vec<_> = internal.iter().map(|(name, id)| format!("{name}: {id}")).collect();
        let mut options = copy_options(Options::of(table)?);
        options += &format!(", PRESERVE_ORDER {}, FIELD_IDS {{{}}}", pass != Pass::AddKey, ids.join(", "));
        // There is no way to ask for no shredding, and this leaves all but booleans whole.
        let whole = task.columns.iter().filter(|column| !self.shred && column.kind == ColumnType::Variant);
        let whole: Vec<_> = whole.map(|column| format!("{}: 'BOOLEAN'", scan::name_of(column))).collect();
        if !whole.is_empty() {
            options += &format!(", SHREDDING {{{}}}", whole.join(", "));
        }
        if let Some(key) = &key {
            options += &format!(", ENCRYPTION_CONFIG {}", scan.encryption(key)?);
        }
        let path = self.drafts.name(&self.folder()?, "-staged");
        self.context.storage.create(&path)?.finish()?;
        let copy = format!("COPY (SELECT {} FROM {source}) TO {} ({options})", selected.join(", "), sql::text(&path));
        let written = self
            .context
            .cores
            .run(|| scan.connection.interruptible(&self.context.cancel, || scan.connection.execute(&copy, &[])));
        written.map_err(|error| scan::blame(error, inputs))?;

        let size = self.context.storage.size(&path)?;
        let files = || inputs.iter().map(|input| input.file);
        let mut staged = DataFile {
            stored: StoredFile { path, size, footer_size: 0, key },
            rows: files().map(|file| file.rows).sum(),
            begin: files().map(|file| file.begin).min().unwrap_or_default(),
            last: files().map(|file| file.last).max().unwrap_or_default(),
            ..DataFile::default()
        };
        if has_deletes {
            staged.deletes = self.follow_deletes(inputs, &staged)?;
        }
        Ok(staged)
    }

    /// Beside the outputs, where DuckLake's clean-up of orphans finds what a crash leaves, unless that is remote.
    fn folder(&self) -> Result<String> {
        let folder = &self.task.definition.table.folder;
        if is_remote(folder) { self.context.storage.scratch_folder() } else { Ok(folder.clone()) }
    }

    fn follow_deletes(&self, inputs: &[Shaped], staged: &DataFile) -> Result<Deletes> {
        let by_origin = deletes::by_origin(self.context, inputs.iter().map(|input| input.file))?;
        let (reader, mut inlined, mut position) = (Reader::glance(self.context, &staged.stored)?, Vec::new(), 0);
        reader.integers(reader.schema().num_columns() - 1, |origin| {
            inlined.extend(by_origin.get(&(origin as u64)).map(|&snapshot| Delete { position, snapshot }));
            position += 1;
        })?;
        Ok(Deletes { inlined, ..Deletes::default() })
    }
}

/// Those of the table, so that the staged file's row groups can be copied.
fn copy_options(options: Options) -> String {
    let Options { codec, level, version, row_group_rows, .. } = options;
    let level = level
        .filter(|_| codec.name() == "zstd")
        .map(|level| format!(", COMPRESSION_LEVEL {level}"))
        .unwrap_or_default();
    format!(
        "FORMAT parquet, USE_TMP_FILE false, GEOPARQUET_VERSION 'NONE', COMPRESSION '{}'{level}, \
         PARQUET_VERSION 'V{}', ROW_GROUP_SIZE {row_group_rows}",
        codec.name(),
        version.unwrap_or(1)
    )
}
