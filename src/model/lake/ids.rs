//! The catalog's ids, as types that cannot be mixed up.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub i64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id!(SnapshotId);
id!(TableId);
id!(RequestId);
id!(
    /// A data file or a delete file: the two share one sequence.
    FileId
);
id!(
    /// A column or a nested field. It is also the field id in Parquet files.
    FieldId
);

impl FieldId {
    pub const ROW_ID: Self = Self(2_147_483_540);
    pub const SNAPSHOT_ID: Self = Self(2_147_483_539);
    pub const DELETED_FILE_PATH: Self = Self(2_147_483_646);
    pub const DELETED_POSITION: Self = Self(2_147_483_645);
    /// Ours, and only in staged files.
    pub const SORT_KEY: Self = Self(2_147_483_400);
}
