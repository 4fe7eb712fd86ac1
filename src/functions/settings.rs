//! The arguments that state a policy, and the row that shows one.

use super::arguments::{self, FromArgument, Size};
use super::compaction;
use crate::host::{Call, Columns, Type, Value};
use crate::model::{PolicyName, PolicySettings, Result, Table, Tier};

/// Beside `compaction::SIZES`.
pub const POLICY: [&str; 5] = ["policy", "tiers", "merge_factor", "major", "delete_threshold"];
/// How a table's rows are laid out in its files.
pub const LAYOUT: [&str; 3] = ["reorganize", "cluster_by", "max_overlap"];
const TIER: [(&str, Type); 2] = [("max_file_size", Type::Int), ("target_file_size", Type::Int)];

/// Those of a stored policy. `set_compaction_policy` adds a last one.
pub const COLUMNS: Columns = COLUMNS_WITH_WARNING.split_at(COLUMNS_WITH_WARNING.len() - 1).0;
pub const COLUMNS_WITH_WARNING: Columns = &[
    ("schema_name", Type::Text),
    ("table_name", Type::Text),
    ("policy", Type::Text),
    ("tiers", Type::List(&Type::Struct(&TIER))),
    ("merge_factor", Type::Float),
    ("major", Type::Bool),
    ("delete_threshold", Type::Float),
    ("min_file_size", Type::Int),
    ("max_file_size", Type::Int),
    ("target_file_size", Type::Int),
    ("min_input_files", Type::Int),
    ("min_growth", Type::Float),
    ("enabled", Type::Bool),
    ("small_file_threshold", Type::Int),
    ("cleaner_retention", Type::Interval),
    ("no_cleanup", Type::Bool),
    ("pool", Type::Text),
    ("reorganize", Type::Bool),
    ("cluster_by", Type::List(&Type::Text)),
    ("max_overlap", Type::Float),
    ("check_pages", Type::Bool),
    ("flush_threshold", Type::Int),
    ("expire_older_than", Type::Interval),
    ("delete_older_than", Type::Interval),
    ("orphans_older_than", Type::Interval),
    ("longest_transaction", Type::Interval),
    ("purge", Type::Bool),
    ("keep_imported_files", Type::Bool),
    ("warning", Type::Text),
];

const SHAPE_OF_TIERS: &str = "it must be a list such as [{'max_file_size': '1MB', 'target_file_size': '10MB'}]";

impl FromArgument for Vec<Tier> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let Value::List(items) = value else { return Err(SHAPE_OF_TIERS.into()) };
        let mut tiers = Vec::new();
        for (number, item) in (1..).zip(items) {
            tiers.push(read_tier(number, item)?);
        }
        Ok(tiers)
    }
}

fn read_tier(number: u32, item: &Value) -> Result<Tier, String> {
    let Value::Struct(fields) = item else { return Err(SHAPE_OF_TIERS.into()) };
    for (name, _) in fields {
        if !TIER.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
            return Err(format!("a tier has no field '{name}', only max_file_size and target_file_size"));
        }
    }
    let size = |wanted: &str| match fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
        None | Some((_, Value::Null)) => Err(format!("tier {number} lacks its {wanted}")),
        Some((_, size)) => Size::from_argument(size).map_err(|cause| format!("tier {number}, {wanted}: {cause}")),
    };
    Ok(Tier { max_file_size: size("max_file_size")?.0, target_file_size: size("target_file_size")?.0 })
}

/// A list of names, or one name alone.
struct ColumnNames(Vec<String>);

impl FromArgument for ColumnNames {
    fn from_argument(value: &Value) -> Result<Self, String> {
        let items = match value {
            Value::List(items) => items.as_slice(),
            one => std::slice::from_ref(one),
        };
        let names: Result<Vec<String>, String> = items.iter().map(String::from_argument).collect();
        names.map(Self).map_err(|_| "it must be a list of column names, such as ['a', 'b']".into())
    }
}

/// The arguments of `POLICY`, `LAYOUT` and `compaction::SIZES`, as far as the function takes them.
pub fn policy(call: &Call) -> Result<PolicySettings> {
    let name: Option<String> = arguments::optional(call, "policy")?;
    let cluster_by: Option<ColumnNames> = arguments::optional(call, "cluster_by")?;
    Ok(PolicySettings {
        policy: name.as_deref().map(PolicyName::parse).transpose()?,
        tiers: arguments::optional(call, "tiers")?,
        merge_factor: arguments::optional(call, "merge_factor")?,
        major: arguments::optional(call, "major")?,
        delete_threshold: arguments::optional(call, "delete_threshold")?,
        reorganize: arguments::optional(call, "reorganize")?,
        cluster_by: cluster_by.map(|names| names.0),
        max_overlap: arguments::optional(call, "max_overlap")?,
        ..compaction::sizes(call)?
    })
}

fn tier_value(tier: Tier) -> Value {
    Value::Struct(vec![
        ("max_file_size".into(), tier.max_file_size.into()),
        ("target_file_size".into(), tier.target_file_size.into()),
    ])
}

/// What is stored for a table, or for the lake.
pub fn row(table: Option<&Table>, settings: PolicySettings) -> Vec<Value> {
    vec![
        table.map(|table| table.schema.as_str()).into(),
        table.map(|table| table.name.as_str()).into(),
        settings.policy.map(PolicyName::name).into(),
        settings.tiers.map(|tiers| Value::List(tiers.into_iter().map(tier_value).collect())).into(),
        settings.merge_factor.into(),
        settings.major.into(),
        settings.delete_threshold.into(),
        settings.min_file_size.into(),
        settings.max_file_size.into(),
        settings.target_file_size.into(),
        settings.min_input_files.into(),
        settings.min_growth.into(),
        settings.enabled.into(),
        settings.small_file_threshold.into(),
        settings.cleaner_retention.into(),
        settings.no_cleanup.into(),
        settings.pool.into(),
        settings.reorganize.into(),
        settings.cluster_by.map(|names| Value::List(names.into_iter().map(Value::Text).collect())).into(),
        settings.max_overlap.into(),
        settings.check_pages.into(),
        settings.flush_threshold.into(),
        settings.expire_older_than.into(),
        settings.delete_older_than.into(),
        settings.orphans_older_than.into(),
        settings.longest_transaction.into(),
        settings.purge.into(),
        settings.keep_imported_files.into(),
    ]
}
