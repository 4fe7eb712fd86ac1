use lake_compactor::model::size::MB;
use lake_compactor::model::{PolicyName, PolicySettings, Tier};
use lake_compactor::policy::Chosen;

fn none() -> PolicySettings {
    PolicySettings::default()
}

fn tiers(sizes: &[(u64, u64)]) -> PolicySettings {
    let tier = |&(max, target): &(u64, u64)| Tier { max_file_size: max * MB, target_file_size: target * MB };
    PolicySettings { tiers: Some(sizes.iter().map(tier).collect()), ..none() }
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let cases = [
        (tiers(&[]), "tiers: the list is empty"),
        (tiers(&[(0, 5)]), "tier 1 is empty"),
        (tiers(&[(10, 50), (1, 60)]), "tier 2 is out of order: its max_file_size (1 MB)"),
        (tiers(&[(1, 50), (10, 20)]), "tier 2 is out of order: its target_file_size (20 MB)"),
        (tiers(&[(1, 10), (10, 10)]), "tier 2 does not grow"),
        (PolicySettings { policy: Some(PolicyName::BinPack), ..tiers(&[(1, 10)]) }, "tiers: does not apply"),
        (PolicySettings { target_file_size: Some(MB), ..tiers(&[(1, 10)]) }, "takes its sizes from tiers"),
        (PolicySettings { merge_factor: Some(1.0), ..none() }, "merge_factor: must be between 2 and 1000"),
        (PolicySettings { delete_threshold: Some(f64::NAN), ..none() }, "delete_threshold: must be between 0 and 1"),
        (PolicySettings { min_growth: Some(0.5), ..none() }, "min_growth: must be"),
        (PolicySettings { target_file_size: Some(0), ..none() }, "target_file_size: must be more than zero"),
        (PolicySettings { pool: Some(String::new()), ..none() }, "pool: must not be empty"),
    ];
    for (settings, words) in cases {
        let message = settings.validate().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(tiers(&[(1, 100), (10, 100)]).validate(), Ok(()));
}

#[test]
fn a_policy_is_named_in_any_case() {
    assert_eq!(PolicyName::parse("Bin_Pack"), Ok(PolicyName::BinPack));
    assert!(PolicyName::parse("leveled").unwrap_err().to_string().contains("no policy 'leveled': choose"));
}

#[test]
fn a_table_overrides_the_lake_field_by_field() {
    let lake = PolicySettings { major: Some(false), enabled: Some(false), ..tiers(&[(1, 10)]) };
    let both = PolicySettings { enabled: Some(true), merge_factor: Some(4.0), ..none() }.over(&lake);
    assert_eq!((both.policy, both.enabled, both.major), (Some(PolicyName::Adaptive), Some(true), Some(false)));
    assert_eq!(none().over(&lake).policy, Some(PolicyName::Tiered));
}

#[test]
fn the_tables_options_hold_where_settings_are_silent() {
    let target = |settings| Chosen::new(&settings, 64 * MB, None).unwrap().sizes.target;
    assert_eq!(target(none()), 64 * MB);
    assert_eq!(target(PolicySettings { target_file_size: Some(MB), ..none() }), MB);
    assert_eq!(target(tiers(&[(1, 10)])), 10 * MB);
}

#[test]
fn a_minimum_above_the_maximum_in_force_is_refused() {
    let error = Chosen::new(&PolicySettings { min_file_size: Some(60 * MB), ..none() }, 64 * MB, None).err().unwrap();
    assert_eq!(error.to_string(), "min_file_size: 60 MB is above max_file_size (48 MB)");
}
