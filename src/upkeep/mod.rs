//! A lake's upkeep beside compaction: flush, expire, clean up and check.
