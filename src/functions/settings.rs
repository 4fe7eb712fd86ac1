//! The arguments that state a policy, and the row that shows one.

use super::arguments::{self, FromArgument, Size};
use super::compaction;
use crate::host::{Call, Columns, Type, Value};
use crate::model::{PolicyName, PolicySettings, Result, Table, Tier};

/// Beside `compaction::SIZES`.
pub const POLICY: [&str; 5] = ["policy", "tiers", "merge_factor", "major", "delete_threshold"];
const TIER: [(&str, Type); 2] = [("max_file_size", Type::Int), ("target_file_size", Type::Int)];

pub const COLUMNS: Columns = &[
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
];

impl FromArgument for Vec<Tier> {
    fn from_argument(value: &Value) -> Result<Self, String> {
        const SHAPE: &str = "it must be a list such as [{'max_file_size': '1MB', 'target_file_size': '10MB'}]";
        let Value::List(items) = value else { return Err(SHAPE.into()) };
        let tier = |(number, item): (u32, &Value)| {
            let Value::Struct(fields) = item else { return Err(SHAPE.into()) };
            if let Some((name, _)) =
                fields.iter().find(|(name, _)| !TIER.iter().any(|known| known.0.eq_ignore_ascii_case(name)))
            {
                return Err(format!("a tier has no field '{name}', only max_file_size and target_file_size"));
            }
            let size = |wanted: &str| match fields.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
                None | Some((_, Value::Null)) => Err(format!("tier {number} lacks its {wanted}")),
                Some((_, size)) => {
                    Size::from_argument(size).map_err(|cause| format!("tier {number}, {wanted}: {cause}"))
                }
            };
            Ok(Tier { max_file_size: size("max_file_size")?.0, target_file_size: size("target_file_size")?.0 })
        };
        (1..).zip(items).map(tier).collect()
    }
}

pub fn policy(call: &Call) -> Result<PolicySettings> {
    Ok(PolicySettings {
        policy: arguments::optional::<String>(call, "policy")?.map(|name| PolicyName::parse(&name)).transpose()?,
        tiers: arguments::optional(call, "tiers")?,
        merge_factor: arguments::optional(call, "merge_factor")?,
        major: arguments::optional(call, "major")?,
        delete_threshold: arguments::optional(call, "delete_threshold")?,
        ..compaction::sizes(call)?
    })
}

/// What is stored for a table, or for the lake.
pub fn row(table: Option<&Table>, settings: PolicySettings) -> Vec<Value> {
    let tier = |tier: Tier| {
        let sizes = TIER.iter().zip([tier.max_file_size, tier.target_file_size]);
        Value::Struct(sizes.map(|(field, size)| (field.0.into(), size.into())).collect())
    };
    vec![
        table.map(|table| table.schema.as_str()).into(),
        table.map(|table| table.name.as_str()).into(),
        settings.policy.map(PolicyName::name).into(),
        settings.tiers.map(|tiers| Value::List(tiers.into_iter().map(tier).collect())).into(),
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
    ]
}
