use lake_compactor::model::size::MB;
use lake_compactor::model::{PolicyName, PolicyOwner, Resolver, Stated, Table, Tier};
use lake_compactor::policy::ConfiguredPolicy;

fn none() -> Stated {
    Stated::default()
}

fn tiers(sizes: &[(u64, u64)]) -> Stated {
    let tier = |&(max, target): &(u64, u64)| Tier { max_file_size: max * MB, target_file_size: target * MB };
    Stated { tiers: Some(sizes.iter().map(tier).collect()), ..none() }
}

#[test]
fn bad_settings_are_refused_with_their_cause() {
    let cases = [
        (tiers(&[]), "tiers: the list is empty"),
        (tiers(&[(0, 5)]), "tier 1 is empty"),
        (tiers(&[(10, 50), (1, 60)]), "tier 2 is out of order: its max_file_size (1 MB)"),
        (tiers(&[(1, 50), (10, 20)]), "tier 2 is out of order: its target_file_size (20 MB)"),
        (tiers(&[(1, 10), (10, 10)]), "tier 2 does not grow"),
        (Stated { policy: Some(PolicyName::BinPack), ..tiers(&[(1, 10)]) }, "tiers: does not apply"),
        (Stated { target_file_size: Some(MB), ..tiers(&[(1, 10)]) }, "takes its sizes from tiers"),
    ];
    for (settings, words) in cases {
        let message = settings.validate().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(tiers(&[(1, 100), (10, 100)]).validate(), Ok(()));
}

fn table_with_option() -> Table {
    Table { options: [("target_file_size".into(), (64 * MB).to_string())].into(), ..Table::default() }
}

#[test]
fn each_source_overrides_the_wider_ones_setting_by_setting() {
    let table = table_with_option();
    let mut resolver = Resolver::default();
    resolver.stored.schema_of.insert(table.id, 7);
    assert_eq!(Resolver::default().of(&Table::default()).target_file_size, 512 << 20);
    assert_eq!(resolver.of(&table).target_file_size, 64 * MB);
    for (size, owner) in (1..).zip([PolicyOwner::Lake, PolicyOwner::Schema(7), PolicyOwner::Table(table.id)]) {
        let major = (owner == PolicyOwner::Lake).then_some(false);
        resolver.stored.by_owner.insert(owner, Stated { target_file_size: Some(size), major, ..none() });
        assert_eq!((resolver.of(&table).target_file_size, resolver.of(&table).major), (size, false));
    }
    resolver.arguments.target_file_size = Some(400);
    assert_eq!((resolver.of(&table).target_file_size, resolver.of(&table).max_file_size), (400, 300));
}

#[test]
fn a_policys_own_setting_chooses_it_over_a_wider_one() {
    let mut resolver = Resolver::default();
    resolver.stored.by_owner.insert(PolicyOwner::Lake, tiers(&[(1, 10)]));
    assert_eq!(ConfiguredPolicy::new(&resolver.of(&table_with_option())).unwrap().sizes.target, 10 * MB);
    resolver.arguments.merge_factor = Some(4.0);
    assert_eq!(resolver.at(PolicyOwner::Lake).policy, PolicyName::Adaptive);
}

#[test]
fn a_minimum_above_the_maximum_in_force_is_refused() {
    let resolver = Resolver { arguments: Stated { min_file_size: Some(60 * MB), ..none() }, ..Resolver::default() };
    let error = ConfiguredPolicy::new(&resolver.of(&table_with_option())).err().unwrap();
    assert_eq!(error.to_string(), "min_file_size: 60 MB is above max_file_size (48 MB)");
}
