//! One attempt at a task. Its bytes pass once through input, arrange, encode and output, each on its own threads,
//! with short queues between them.

use std::sync::atomic::{AtomicU64, Ordering};

use super::arrange::{Concatenation, NextRows, Placement, RowSource, Section, Sort, SpillBuffer};
use super::build::{Builder, Placed};
use super::columns::{FileLayout, WriteSettings, output_columns};
use super::encode::{Buffers, Joiner, RecodeChoices};
use super::engine::Prepared;
use super::input::{AttemptError, Files, Inputs, Opener, Piece, PieceSize, Reader, Wanted, shape_of};
use super::limits::TaskShare;
use super::output::Outputs;
use crate::model::quota::{Cores, Quota};
use crate::model::size::MIB;
use crate::model::{Arrangement, FieldId, Key, Partition, Result, Rewritten, Sorting, Task, parallel};
use crate::storage::Drafts;

/// What the levels, indices and values of the column that is being joined take.
const ENCODER_BYTES_PER_ROW: u64 = 48;

/// All that an attempt at one task needs.
pub struct Pipeline<'a> {
    pub files: &'a Files,
    pub cores: &'a Cores,
    pub share: TaskShare,
    pub recode_choices: &'a RecodeChoices,
    pub buffers: &'a Buffers,
    pub task: &'a Task,
    pub execution: Execution<'a>,
}

/// What `Pipeline::run` did, if it did not end early.
pub enum Attempted {
    Wrote(Box<Rewritten>),
    /// It wrote nothing, since no row would move. Joined end to end, the rows may need no row id column.
    FoundInOrder,
}

impl Pipeline<'_> {
    /// The outputs' schema is chosen from the first input alone, so that no other is opened twice. One that does not
    /// fit it ends the attempt. With a `sample`, only the first row groups of a concatenation are built.
    pub fn run(
        &self,
        prepared: &Prepared,
        with_row_ids: bool,
        drafts: &Drafts,
        sample: Option<&Sample>,
    ) -> Result<Attempted, AttemptError> {
        let task = self.task;
        let Some(first_file) = prepared.inputs.first() else { return Ok(Attempted::Wrote(Box::default())) };
        let first = Reader::open(self.files, &first_file.stored)?;
        let example = shape_of(&first, task, first_file)?;
        let settings = WriteSettings::of(task.table())?;
        let mut columns = output_columns(task, with_row_ids || example.find(FieldId::ROW_ID).is_some());
        let written_layout = FileLayout::new(&columns, Some(&example), settings)?;
        columns.extend(prepared.key_columns.iter().cloned());
        let read_layout = FileLayout::new(&columns, Some(&example), settings)?;

        let opener = Opener::new(self.files, task, &columns, &read_layout, &prepared.defaults);
        let inputs = Inputs::new(opener, &prepared.inputs, first, self.cores, self.share);
        let source = RowSource { task, inputs: &inputs, layout: &read_layout, share: self.share };
        let joiner = Joiner {
            layout: &written_layout,
            recode_choices: self.recode_choices,
            buffers: self.buffers,
            cores: self.cores,
            threads: self.share.threads(),
            cancel: &self.files.cancel,
            check_pages: self.execution.check_pages,
            is_sorting: !prepared.order.is_as_inserted(),
        };
        let builder = Builder { joiner, inputs: &inputs, largest_output: task.largest_output() };
        if prepared.order.is_as_inserted() {
            return self
                .concatenate(source, &builder, drafts, sample)
                .map(|rewritten| Attempted::Wrote(rewritten.into()));
        }
        let spill_buffer = SpillBuffer::new(&read_layout, &self.files.storage, self.share);
        let (sort, plan) = Sort::plan(source, &prepared.order, &self.partition_of_outputs(), spill_buffer)?;
        if plan.moves_nothing() && prepared.order.is_one_section() {
            return Ok(Attempted::FoundInOrder);
        }
        std::thread::scope(|scope| {
            let build = |rows: Result<NextRows, AttemptError>| match rows? {
                NextRows::Pieces(pieces, placement) => Ok::<_, AttemptError>(builder.join(pieces, placement)?),
                NextRows::Slice(slice) => {
                    let _core = self.cores.take();
                    Ok(builder.pick(&sort.sort_slice(slice)?)?)
                }
            };
            let mut outputs = Outputs::new(drafts, task, &written_layout, &sort.sections);
            let mut by_section = vec![crc32fast::Hasher::new(); sort.sections.len()];
            for built in parallel::try_map(scope, self.share.threads(), sort.rows_in_order(scope, plan), build) {
                let placed = built?;
                for Placed { group, placement } in &placed {
                    by_section[placement.section].combine(&group.id_checksum);
                }
                self.write(placed, &mut outputs)?;
            }
            // Partitions come in the order in which threads happen to meet them.
            let checksum = by_section.into_iter().map(crc32fast::Hasher::finalize).fold(0, u32::wrapping_add);
            let sorting = Some(self.share.sorting(checksum));
            Ok(Attempted::Wrote(Rewritten { sorting, ..outputs.finish()? }.into()))
        })
    }

    fn concatenate(
        &self,
        source: RowSource,
        builder: &Builder,
        drafts: &Drafts,
        sample: Option<&Sample>,
    ) -> Result<Rewritten, AttemptError> {
        let sections = [Section { partition: self.partition_of_outputs(), rows: self.task.rows_to_write() }];
        let memory = Quota::new(self.share.memory_under_way());
        std::thread::scope(|scope| {
            let row_groups = Concatenation::new(source.inputs.open_all(scope, Wanted::AllColumns), source.most());
            let mut row_groups = row_groups.filter(move |pieces| match (pieces, sample) {
                (Ok(pieces), Some(sample)) => sample.takes(pieces),
                _ => true,
            });
            // The memory is claimed in the order of the row groups, so none waits for a later one.
            let memory = &memory;
            let admitted = std::iter::from_fn(move || {
                // Gathering reads small inputs whole, so it waits for room too.
                drop(memory.take(self.share.row_group_memory()));
                let gathered = row_groups.next()?;
                Some(gathered.map(|pieces| (memory.take(memory_to_join(&pieces)), pieces)))
            });
            let build = |admitted: Result<_, AttemptError>| {
                let (memory, pieces) = admitted?;
                Ok::<_, AttemptError>((memory, builder.join(pieces, Placement::default())?))
            };
            let mut outputs = Outputs::new(drafts, self.task, builder.joiner.layout, &sections);
            for built in parallel::try_map(scope, self.share.threads(), admitted, build) {
                let (_memory, placed) = built?;
                self.write(placed, &mut outputs)?;
            }
            Ok(outputs.finish()?)
        })
    }

    fn write(&self, row_groups: Vec<Placed>, outputs: &mut Outputs) -> Result<(), AttemptError> {
        for Placed { group, placement } in row_groups {
            self.files.cancel.check()?;
            let rows = group.rows;
            let bytes = group.bytes();
            outputs.append(group, placement)?;
            (self.execution.on_write)(rows, bytes)?;
        }
        Ok(())
    }

    /// Where the rows do not tell their partition themselves: in a table without a spec, routed rows have none.
    fn partition_of_outputs(&self) -> Partition {
        match self.task.arrangement {
            Arrangement::Route => Partition::default(),
            _ => self.task.partition.clone(),
        }
    }
}

fn memory_to_join(pieces: &[Piece]) -> u64 {
    let size = pieces.iter().map(Piece::size).fold(PieceSize::default(), PieceSize::plus);
    size.memory.saturating_add(size.rows.saturating_mul(ENCODER_BYTES_PER_ROW))
}

/// Told the rows and the bytes of each row group that is written. It may sleep, and its error ends the task.
pub type OnWrite<'a> = dyn Fn(u64, u64) -> Result<()> + Send + Sync + 'a;

/// How one task is executed.
#[derive(Clone, Copy)]
pub struct Execution<'a> {
    /// The tasks that run at once, this one included. They share the threads and the memory.
    pub beside: usize,
    pub verify: bool,
    pub check_pages: bool,
    pub on_write: &'a OnWrite<'a>,
    /// An earlier sort of the same task, whose share of the limits it takes in place of its own.
    pub repeats: Option<Sorting>,
    /// The key of the outputs in an encrypted lake, in place of fresh ones.
    pub key: Option<&'a Key>,
}

impl Default for Execution<'_> {
    fn default() -> Self {
        Self { beside: 1, verify: false, check_pages: false, on_write: &|_, _| Ok(()), repeats: None, key: None }
    }
}

/// The input bytes that a trial rewrites.
pub const SAMPLE_BYTES: u64 = 16 * MIB;

/// A trial builds only its first row groups, and judges the others by their footers.
#[derive(Default)]
pub struct Sample {
    taken_bytes: AtomicU64,
    passed_bytes: AtomicU64,
}

impl Sample {
    /// Whether a row group of these pieces is to be built.
    pub fn takes(&self, pieces: &[Piece]) -> bool {
        let takes = self.taken_bytes.load(Ordering::Relaxed) < SAMPLE_BYTES;
        let count = if takes { &self.taken_bytes } else { &self.passed_bytes };
        count.fetch_add(pieces.iter().map(Piece::kept_bytes).sum(), Ordering::Relaxed);
        takes
    }

    /// Adds what the row groups that were passed over would have taken.
    pub fn complete(self, rewritten: &mut Rewritten) {
        let passed_per_taken = self.passed_bytes.into_inner() as f64 / self.taken_bytes.into_inner().max(1) as f64;
        for output in &mut rewritten.outputs {
            let data_bytes = output.stored.size - output.stored.footer_size;
            output.stored.size += (data_bytes as f64 * passed_per_taken) as u64;
        }
    }
}
