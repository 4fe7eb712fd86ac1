//! Every setting, declared once. The SQL signatures, the stored form, `compaction_settings` and `--help` come from here.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::size::{MB, MIB};
use crate::model::{PartitionFilter, Timestamp};

/// What is declared of one setting, beside its Rust type and its default.
pub struct Setting {
    pub name: &'static str,
    /// Its doc comment.
    pub sentence: &'static str,
    pub accepts: Accepts,
    /// The heading under which it is listed.
    pub topic: &'static str,
    /// What it can be stored for. `set_compaction_policy` takes it if there is any.
    pub scopes: &'static [PolicyScope],
    /// The other functions that take it as an argument.
    pub functions: &'static [&'static [&'static str]],
    /// The default in words, where no single value says it.
    pub default_in_words: Option<&'static str>,
}

/// The type and the range of a setting's values.
#[derive(Clone, Copy, PartialEq)]
pub enum Accepts {
    Flag,
    /// A whole number from the first to the second.
    Count(u64, u64),
    /// A number from the first to the second.
    Number(f64, f64),
    Size,
    SizeAboveZero,
    /// A duration of at least this.
    Span(Duration),
    /// A timestamp, or a duration before now.
    Moment,
    Name,
    OneOf(&'static [&'static str]),
    Columns,
    Tiers,
    Partition,
}

/// What a policy is stored for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyScope {
    Lake,
    Schema,
    Table,
}

/// The rule that decides which merges are due.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PolicyName {
    #[default]
    Adaptive,
    Tiered,
    BinPack,
}

impl PolicyName {
    const NAMES: [&str; 3] = ["adaptive", "tiered", "bin_pack"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

/// Files from the previous tier's maximum up to this one's are merged into files of the target size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier {
    pub max_file_size: u64,
    pub target_file_size: u64,
}

/// Whether a failure fails the call, or is only a row of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Raise,
    Report,
}

/// Makes `Stated`, `Settings` and `SETTINGS` of one list. A default may read the `Stated` under the name given first.
macro_rules! declare {
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty, $default:expr) => { $type };
    (@value $stated:expr) => { $stated };
    (@value $stated:expr, $default:expr) => { match $stated { Some(value) => value, None => $default } };
    ($stated:ident; $(
        #[doc = $sentence:literal]
        $name:ident: $type:ty $(= $default:expr)?, $accepts:expr, $topic:ident, { $($field:ident: $value:expr),* }
    )*) => {
        /// What one source says, such as a call or a stored policy. `None` leaves a setting to the next source.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct Stated {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)*
        }

        /// The values in force. Only a setting without a default is an `Option`, and `None` there means off.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        pub struct Settings {
            $(#[doc = $sentence] pub $name: declare!(@type $type $(, $default)?),)*
        }

        /// In the order of the columns of `compaction_policies`.
        #[allow(clippy::needless_update, reason = "only some entries give every field")]
        pub const SETTINGS: &[Setting] = &[$(Setting {
            name: stringify!($name),
            sentence: $sentence.trim_ascii(),
            accepts: $accepts,
            topic: $topic,
            $($field: $value,)*
            ..BLANK
        },)*];

        impl Stated {
            /// These settings, with what they leave open taken from `wider`.
            pub fn over(self, wider: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| wider.$name.clone()),)* }
            }

            /// These settings, with the default of each that they leave open.
            pub fn or_defaults(&self) -> Settings {
                let $stated = self;
                Settings { $($name: declare!(@value self.$name.clone() $(, $default)?),)* }
            }
        }
    };
}

const BLANK: Setting =
    Setting { name: "", sentence: "", accepts: Flag, topic: "", scopes: &[], functions: &[], default_in_words: None };

use Accepts::{Columns, Count, Flag, Moment, Name, Number, OneOf, Partition, Size, SizeAboveZero, Span, Tiers};
const POSITIVE: Accepts = Count(1, u64::MAX);
const ONE_OR_MORE: Accepts = Number(1.0, f64::INFINITY);
const AGE: Accepts = Span(Duration::ZERO);
const PERIOD: Accepts = Span(Duration::from_micros(1));

const POLICY: &str = "policy";
const SIZES: &str = "sizes";
const REORGANIZING: &str = "reorganizing";
const UPKEEP: &str = "upkeep";
const UNATTENDED: &str = "unattended compaction";
const LIMITS: &str = "limits";
const CALL: &str = "the call";

const ANYWHERE: &[PolicyScope] = &[PolicyScope::Lake, PolicyScope::Schema, PolicyScope::Table];
/// Snapshots and orphans belong to no table.
const LAKE: &[PolicyScope] = &[PolicyScope::Lake];

const MERGE: &[&str] = &["merge_adjacent_files", "compact_files"];
const REWRITE: &[&str] = &["rewrite_data_files"];
const REORGANIZE: &[&str] = &["reorganize_files"];
const BY_POLICY: &[&str] = &["compact_lake", "maintain_lake"];
const MAINTAIN: &[&str] = &["maintain_lake"];
const CHECK: &[&str] = &["check_lake"];
const REPAIR: &[&str] = &["repair_lake"];
const COMPACTOR: &[&str] = &["run_compactor", "start_compactor"];
const PLAN: &[&str] = &["plan_compaction"];
const EXECUTE: &[&str] = &["execute_compaction"];
const COMMIT: &[&str] = &["commit_compaction"];
const COMPACT: &[&str] = &[
    "merge_adjacent_files",
    "compact_files",
    "rewrite_data_files",
    "reorganize_files",
    "compact_lake",
    "maintain_lake",
];

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// DuckLake's default.
const TARGET: u64 = 512 * MIB;
const TIERS: [Tier; 3] = [
    Tier { max_file_size: MB, target_file_size: 10 * MB },
    Tier { max_file_size: 10 * MB, target_file_size: 50 * MB },
    Tier { max_file_size: 50 * MB, target_file_size: 200 * MB },
];

// Each entry: the sentence; then name, type, default, values and topic; then the other fields of `Setting`.
// A new setting that can be stored goes after the last such one, since new result columns go last.
declare! {
    stated;

    /// The rule that decides which merges are due; tiers or merge_factor alone chooses its own.
    policy: PolicyName = stated.implied_policy().unwrap_or_default(), OneOf(&PolicyName::NAMES), POLICY,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN] }
    /// The ranges of sizes that the tiered policy merges, each with its target.
    tiers: Vec<Tier> = TIERS.to_vec(), Tiers, POLICY,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN], default_in_words: Some("1MB into 10MB, 10MB into 50MB, 50MB into 200MB") }
    /// How many files of a size the adaptive policy waits for; more means fewer rewrites and more files.
    merge_factor: f64 = 8.0, Number(2.0, 1000.0), POLICY,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN] }
    /// Allows major compactions, which drop deleted rows and show in the change feed.
    major: bool = true, Flag, POLICY,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, REORGANIZE] }
    /// The share of deleted rows at which a file is rewritten.
    delete_threshold: f64 = 0.2, Number(0.0, 1.0), POLICY,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, REWRITE], default_in_words: Some("DuckLake's rewrite_delete_threshold, else 0.2") }
    /// A smaller file is not merged.
    min_file_size: u64 = 0, Size, SIZES,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, MERGE, REWRITE] }
    /// A file of this size or more is not merged.
    max_file_size: u64 = three_quarters(stated.target_file_size.unwrap_or(TARGET)), SizeAboveZero, SIZES,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, MERGE, REWRITE], default_in_words: Some("three quarters of target_file_size") }
    /// The size that new files aim at.
    target_file_size: u64 = TARGET, SizeAboveZero, SIZES,
        { scopes: ANYWHERE, functions: &[COMPACT, PLAN], default_in_words: Some("DuckLake's target_file_size, else 512MiB") }
    /// The fewest files that are worth a merge.
    min_input_files: usize = 2, POSITIVE, SIZES,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, MERGE, REWRITE] }
    /// A merge must give a file this many times the size of its largest input, unless that is under 1 MB.
    min_growth: f64 = 1.5, ONE_OR_MORE, SIZES,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, MERGE, REWRITE] }
    /// Lets unattended compaction take the table.
    enabled: bool = true, Flag, UNATTENDED,
        { scopes: ANYWHERE }
    /// The count of small files at which unattended compaction merges a partition, and before which it does not.
    small_file_threshold: u64, POSITIVE, UNATTENDED,
        { scopes: ANYWHERE, default_in_words: Some("the policy decides") }
    /// How long a file that a compaction has replaced stays in storage.
    cleaner_retention: Duration, AGE, UNATTENDED,
        { scopes: ANYWHERE, functions: &[COMPACTOR], default_in_words: Some("delete_older_than, else 2 days when unattended") }
    /// Removes no file, as during a backup; where it is stored as true, nothing overrides it.
    no_cleanup: bool = false, Flag, UPKEEP,
        { scopes: ANYWHERE, functions: &[MAINTAIN] }
    /// The pool of workers that takes a table's requests, or that a compactor works in.
    pool: String, Name, UNATTENDED,
        { scopes: ANYWHERE, functions: &[COMPACTOR, &["request_compaction"]], default_in_words: Some("the pool named default") }
    /// Has the policy also sort, cluster, split and repartition files.
    reorganize: bool = stated.cluster_by.is_some(), Flag, REORGANIZING,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN], default_in_words: Some("true with cluster_by, else false") }
    /// Up to 8 columns to cluster by, for a table without SORTED BY.
    cluster_by: Vec<String>, Columns, REORGANIZING,
        { scopes: &[PolicyScope::Table], functions: &[BY_POLICY, PLAN, REORGANIZE] }
    /// The mean number of files that a lookup by key may read before they are reorganized.
    max_overlap: f64, ONE_OR_MORE, REORGANIZING,
        { scopes: ANYWHERE, functions: &[BY_POLICY, PLAN, REORGANIZE], default_in_words: Some("1.05 for one key, more for several") }
    /// Validates every page that is copied, so that damage stays out of new files.
    check_pages: bool = true, Flag, CALL,
        { scopes: ANYWHERE, functions: &[COMPACT, COMPACTOR, EXECUTE] }
    /// The count of inlined rows and deletes at which a table is flushed.
    flush_threshold: u64 = 100, POSITIVE, UPKEEP,
        { scopes: ANYWHERE, functions: &[MAINTAIN] }
    /// The age at which a snapshot expires.
    expire_older_than: Duration, AGE, UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN], default_in_words: Some("DuckLake's option of this name, else never") }
    /// How long a file stays after the last snapshot stopped needing it; make it longer than your longest query.
    delete_older_than: Duration, AGE, UPKEEP,
        { scopes: ANYWHERE, functions: &[MAINTAIN], default_in_words: Some("DuckLake's option of this name, else for ever") }
    /// The age at which a file that the catalog does not name is removed.
    orphans_older_than: Duration, AGE, UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN], default_in_words: Some("never") }
    /// No younger snapshot expires, and no younger orphan is removed.
    longest_transaction: Duration = 60 * MINUTE, AGE, UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN, CHECK] }
    /// Erases deleted values once no retained snapshot sees them.
    purge: bool = false, Flag, UPKEEP,
        { scopes: ANYWHERE, functions: &[MAINTAIN] }
    /// Leaves files from ducklake_add_data_files in storage when the lake no longer needs them.
    keep_imported_files: bool = true, Flag, UPKEEP,
        { scopes: ANYWHERE, functions: &[COMPACT, COMPACTOR, PLAN, COMMIT] }
    /// So many of the latest snapshots do not expire.
    keep_last: u64 = 0, Count(0, u64::MAX), UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN] }
    /// The last snapshot of each of so many of the latest days that have one, in UTC, does not expire.
    keep_daily: u64 = 0, Count(0, u64::MAX), UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN] }
    /// The last snapshot of each of so many of the latest months that have one, in UTC, does not expire.
    keep_monthly: u64 = 0, Count(0, u64::MAX), UPKEEP,
        { scopes: LAKE, functions: &[MAINTAIN] }
    /// The date or timestamp column by which rows expire; it is followed through renames.
    expire_rows_by: String, Name, UPKEEP,
        { scopes: &[PolicyScope::Table], functions: &[MAINTAIN] }
    /// The age at which a row is deleted, by the column expire_rows_by.
    expire_rows_after: Duration, AGE, UPKEEP,
        { scopes: &[PolicyScope::Table], functions: &[MAINTAIN], default_in_words: Some("never") }
    /// Has upkeep begin with what repair_lake does by default; unattended, it does so once an hour.
    repair: bool = false, Flag, UPKEEP,
        { scopes: ANYWHERE, functions: &[MAINTAIN] }

    /// Takes only these partitions, such as year=2026/month=1.
    partition: PartitionFilter, Partition, LIMITS,
        { functions: &[COMPACT, PLAN, &["request_compaction"]], default_in_words: Some("all") }
    /// Takes only files from this time on.
    newer_than: Timestamp, Moment, LIMITS,
        { functions: &[MERGE] }
    /// Takes only files from before this time.
    older_than: Timestamp, Moment, LIMITS,
        { functions: &[MERGE, BY_POLICY, PLAN] }
    /// The most new files for each table, as estimated from the sizes of the inputs.
    max_compacted_files: u64, POSITIVE, LIMITS,
        { functions: &[COMPACT, PLAN] }
    /// The most bytes that a call, or a compactor's round, writes.
    max_bytes: u64, SizeAboveZero, LIMITS,
        { functions: &[COMPACT, COMPACTOR, PLAN] }
    /// No group starts after this long, and those that are still being written are given up.
    max_duration: Duration, PERIOD, LIMITS,
        { functions: &[COMPACT, COMPACTOR] }
    /// The highest mean rate of writing.
    max_bytes_per_second: u64, SizeAboveZero, LIMITS,
        { functions: &[COMPACT, COMPACTOR] }
    /// The most threads that work at once.
    threads: usize = 1, POSITIVE, LIMITS,
        { functions: &[COMPACT, COMPACTOR, EXECUTE, CHECK, REPAIR], default_in_words: Some("DuckDB's setting") }
    /// The memory that the work is to stay within.
    memory_limit: u64 = u64::MAX, SizeAboveZero, LIMITS,
        { functions: &[COMPACT, COMPACTOR, EXECUTE, CHECK, REPAIR], default_in_words: Some("DuckDB's setting") }

    /// Changes nothing, and says what would be done and why the rest would not.
    dry_run: bool = false, Flag, CALL,
        { functions: &[&["pin_snapshot", "unpin_snapshot"], COMPACT, REPAIR] }
    /// Whether a failure is raised once the rest is done, or is only a row of the result.
    on_error: OnError = OnError::Raise, OneOf(&["raise", "report"]), CALL,
        { functions: &[COMPACT, COMMIT, REPAIR, &["run_compactor"]], default_in_words: Some("raise; report in run_compactor and the command") }
    /// Has DuckDB read the new files and their inputs, and compares them before the commit.
    verify: bool = false, Flag, CALL,
        { functions: &[COMPACT, COMPACTOR, EXECUTE] }
    /// Reads all data, and not only each file's footer.
    deep: bool = false, Flag, CALL,
        { functions: &[CHECK, REPAIR] }
    /// Gives up the rows that can be neither read nor rebuilt, so that their table can be queried again.
    drop_unreadable: bool = false, Flag, CALL,
        { functions: &[REPAIR] }

    /// The requests that run at once; they share threads and memory_limit.
    workers: usize = 1, Count(0, 64), UNATTENDED,
        { functions: &[COMPACTOR] }
    /// The pause between rounds.
    check_interval: Duration = MINUTE, PERIOD, UNATTENDED,
        { functions: &[COMPACTOR] }
    /// The silence after which others take this process for dead.
    worker_timeout: Duration = five_checks(stated.check_interval.unwrap_or(MINUTE)), Span(SECOND), UNATTENDED,
        { functions: &[COMPACTOR], default_in_words: Some("5 times check_interval, within 10 to 60 seconds") }
    /// Has this process queue what the stored policies find due.
    initiator: bool = true, Flag, UNATTENDED,
        { functions: &[COMPACTOR] }
    /// Has this process remove replaced files, and do the upkeep that the stored policy sets.
    cleaner: bool = true, Flag, UNATTENDED,
        { functions: &[COMPACTOR] }
    /// Starts rounds for this long, and then finishes what it has begun.
    run_for: Duration, PERIOD, UNATTENDED,
        { functions: &[&["run_compactor"]], default_in_words: Some("one round") }
}

fn three_quarters(size: u64) -> u64 {
    size - size / 4
}

fn five_checks(check_interval: Duration) -> Duration {
    check_interval.saturating_mul(5).clamp(10 * SECOND, MINUTE)
}

impl Setting {
    /// The names of all functions that take it as an argument.
    pub fn taken_by(&self) -> impl Iterator<Item = &'static str> {
        let stores = (!self.scopes.is_empty()).then_some("set_compaction_policy");
        self.functions.iter().copied().flatten().copied().chain(stores)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Stated::default().or_defaults()
    }
}

impl Stated {
    /// The policy that is named, or else the one whose own setting is given.
    pub fn implied_policy(&self) -> Option<PolicyName> {
        let by_tiers = self.tiers.as_ref().map(|_| PolicyName::Tiered);
        self.policy.or(by_tiers).or(self.merge_factor.map(|_| PolicyName::Adaptive))
    }
}
