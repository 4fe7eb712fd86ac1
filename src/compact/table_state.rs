//! What a call remembers about one table from round to round.

use foldhash::HashSet;

use super::compaction::{Compaction, Flush};
use super::plan::{Subject, TablePlan};
use super::task_ending::{Ended, TaskEnding};
use crate::model::{DataFile, Error, FileId, Outcome};

/// How many rounds a table gets for inputs that turn out to hold a later schema than their plan assumed.
const MOST_NEW_PLANS: usize = 8;
/// How many rounds may try to flush a table.
const MOST_FLUSHES: usize = 3;

pub(super) struct TableState<'a> {
    pub subject: &'a Subject,
    /// A major compaction has lost its race with writers. The files are then at least merged.
    pub minor_only: bool,
    pub later_schemas: Vec<Error>,
    pub files_created: u64,
    flush: Option<&'a Flush>,
    /// Whether the next round is to flush it.
    flush_is_due: bool,
    flushes: usize,
    /// The newest file of the first round. Later rounds take no newer one but our own outputs, so that a busy writer
    /// cannot keep the call going.
    newest_file: Option<FileId>,
    own_outputs: HashSet<String>,
    /// The files that a second try would do no better with.
    tried: HashSet<FileId>,
    bad_paths: HashSet<String>,
    new_plans: usize,
    round: LastRound,
}

/// What the latest round says about the need for another.
#[derive(Default)]
struct LastRound {
    committed: bool,
    /// Its tasks only prepared what the policy wants.
    put_off: bool,
    /// Its outputs may be small enough to merge again.
    may_leave_work: bool,
    learned_for_next_plan: bool,
}

impl<'a> TableState<'a> {
    pub fn all_of(compaction: &'a Compaction) -> Vec<Self> {
        compaction
            .subjects
            .iter()
            .map(|subject| Self::new(subject, compaction.flushes.get(&subject.table.id)))
            .collect()
    }

    fn new(subject: &'a Subject, flush: Option<&'a Flush>) -> Self {
        Self {
            subject,
            flush,
            flush_is_due: flush.is_some(),
            flushes: 0,
            minor_only: false,
            later_schemas: Vec::new(),
            files_created: 0,
            newest_file: None,
            own_outputs: HashSet::default(),
            tried: HashSet::default(),
            bad_paths: HashSet::default(),
            new_plans: 0,
            round: LastRound::default(),
        }
    }

    pub fn admits(&self, file: &DataFile) -> bool {
        let is_bad = |path: &String| self.bad_paths.contains(path);
        let is_in_time = self.newest_file.is_none_or(|newest| file.id <= newest);
        (is_in_time || self.own_outputs.contains(&file.stored.path))
            && !self.tried.contains(&file.id)
            && !is_bad(&file.stored.path)
            && !file.deletes.files.iter().any(|deletes| is_bad(&deletes.stored.path))
    }

    pub fn begin_round(&mut self) {
        if self.round.learned_for_next_plan {
            self.new_plans += 1;
        }
        self.round = LastRound::default();
    }

    /// The flush that this round is to do, if there is one.
    pub fn begin_flush(&mut self) -> Option<&'a Flush> {
        if !std::mem::take(&mut self.flush_is_due) {
            return None;
        }
        self.flushes += 1;
        self.flush
    }

    /// Merges may take inlined rows along only at the first try, so that one which keeps failing holds back no flush.
    pub fn may_flush_by_merging(&self) -> bool {
        self.flushes == 1
    }

    pub fn note_plan(&mut self, plan: &TablePlan) {
        self.newest_file.get_or_insert(plan.newest_file);
        self.tried.extend(&plan.unreadable);
        self.round.put_off = plan.put_off;
        self.round.may_leave_work = plan.may_leave_work;
    }

    /// Gives the task's rows for the result.
    pub fn note_task(&mut self, ended: Ended) -> Vec<Outcome> {
        self.bad_paths.extend(ended.bad_files.iter().map(|file| file.path.clone()));
        let task = &ended.task;
        let flush_may_yet_succeed = match ended.ending {
            TaskEnding::Committed(..) => false,
            TaskEnding::Conflict(_) if task.is_flush => true,
            _ => !task.is_flush && task.takes_inlined_rows(),
        };
        if flush_may_yet_succeed && self.flush.is_some() && self.flushes < MOST_FLUSHES {
            self.flush_is_due = true;
            if task.is_flush {
                return ended.outcomes_of_bad_files();
            }
        }
        match &ended.ending {
            TaskEnding::Committed(rewritten, _) => {
                self.round.committed = true;
                self.round.may_leave_work |= rewritten.outputs.len() > 1 || !ended.bad_files.is_empty();
                self.files_created += if task.is_flush { 0 } else { rewritten.outputs.len() as u64 };
                self.own_outputs.extend(rewritten.outputs.iter().map(|output| output.stored.path.clone()));
            }
            // These files may yet fit with what the other groups have become.
            TaskEnding::NoGain | TaskEnding::NothingLeft | TaskEnding::Deferred(_) => {}
            TaskEnding::NeedsNewPlan(error)
                if self.new_plans < MOST_NEW_PLANS && !self.later_schemas.contains(error) =>
            {
                self.later_schemas.push(error.clone());
                self.round.learned_for_next_plan = true;
                return ended.outcomes_of_bad_files();
            }
            TaskEnding::Conflict(_) if ended.task.history.ends_inputs() && self.new_plans < MOST_NEW_PLANS => {
                self.minor_only = true;
                self.round.learned_for_next_plan = true;
            }
            TaskEnding::NeedsNewPlan(_) | TaskEnding::Conflict(_) | TaskEnding::Failed(_) => {
                self.tried.extend(ended.task.inputs.iter().map(|input| input.id));
            }
        }
        ended.outcomes()
    }

    pub fn needs_another_round(&self, settle: bool) -> bool {
        let LastRound { committed, put_off, may_leave_work, learned_for_next_plan } = self.round;
        self.flush_is_due || learned_for_next_plan || (committed && (put_off || (settle && may_leave_work)))
    }
}
