//! What planning gives. Executing a `Task` gives a `Rewritten`, and committing that an `Outcome`.

use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::model::{
    Arrangement, Column, DataFile, Definition, History, Kind, Partition, Reason, Run, StoredFile, Table,
};

/// One group of files, with all that is needed to rewrite it without the catalog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    #[serde(flatten)]
    pub history: History,
    pub arrangement: Arrangement,
    pub definition: Arc<Definition>,
    /// The partition of the inputs.
    pub partition: Partition,
    /// In the order of their insertion.
    pub inputs: Vec<DataFile>,
    /// The outputs' columns.
    pub columns: Arc<Vec<Column>>,
    pub target: u64,
    /// The bytes that the outputs are expected to take.
    pub forecast: u64,
    /// Its gain for each byte written. A bounded call takes the highest first.
    pub value: f64,
    pub reason: Reason,
    /// The run that its outputs form, if its purpose is another layout and not fewer files.
    pub run: Option<Run>,
    pub overlap: Option<Overlap>,
    /// Whether its only purpose is to take inlined rows or deletes out of the catalog.
    #[serde(skip)]
    pub is_flush: bool,
    /// The positions of the live rows that `History::RowsExpired` deletes.
    #[serde(skip)]
    pub expired_rows: RoaringTreemap,
}

/// The mean number of a partition's files whose bounds on the key hold a value that the partition has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlap {
    pub now: f64,
    /// A forecast.
    pub after: f64,
}

impl Task {
    pub fn table(&self) -> &Table {
        &self.definition.table
    }

    pub fn kind(&self) -> Kind {
        self.history.kind()
    }

    /// The inputs whose rows go into outputs.
    pub fn rewritten_inputs(&self) -> &[DataFile] {
        if self.history.has_outputs() { &self.inputs } else { &[] }
    }

    /// Those of them that are files of the lake.
    pub fn rewritten_files(&self) -> impl Iterator<Item = &DataFile> {
        self.rewritten_inputs().iter().filter(|input| input.inlined.is_none())
    }

    /// The inputs that stand for inlined rows.
    pub fn inlined_inputs(&self) -> impl Iterator<Item = &DataFile> {
        self.inputs.iter().filter(|input| input.inlined.is_some())
    }

    pub fn takes_inlined_rows(&self) -> bool {
        self.inlined_inputs().next().is_some()
    }

    pub fn input_bytes(&self) -> u64 {
        self.rewritten_files().map(|input| input.stored.size).sum()
    }

    pub fn largest_output(&self) -> u64 {
        self.target.saturating_add(self.target / 10)
    }

    /// The inputs and their delete files.
    pub fn files_mut(&mut self) -> impl Iterator<Item = &mut StoredFile> {
        let mut files = Vec::new();
        for input in &mut self.inputs {
            files.push(&mut input.stored);
            for delete_file in &mut input.deletes.files {
                files.push(&mut delete_file.stored);
            }
        }
        files.into_iter()
    }

    pub fn input_rows(&self) -> u64 {
        self.rewritten_inputs().iter().map(|input| input.rows).sum()
    }

    pub fn live_input_rows(&self) -> u64 {
        let live = self.inputs.iter().filter(|input| input.deletes.emptied.is_none());
        live.map(|input| input.rows.saturating_sub(input.deletes.count())).sum()
    }

    /// At most: a merge also drops the deleted rows that no snapshot sees.
    pub fn rows_to_write(&self) -> u64 {
        let dropped: u64 = self.rewritten_inputs().iter().map(|input| self.history.rows_surely_dropped(input)).sum();
        self.input_rows().saturating_sub(dropped)
    }
}
