# The entry for duckdb/community-extensions. The release workflow fills in the three variables.
extension:
  name: lake_compactor
  description: Compacts DuckLake tables without changing what readers see
  version: 0.1.0
  language: Rust
  build: cargo
  license: MIT
  requires_toolchains: rust;python3
  excluded_platforms: wasm_mvp;wasm_eh;wasm_threads;windows_amd64_mingw;windows_amd64_rtools
  maintainers:
    - ${GITHUB_ACTOR}

repo:
  github: ${GITHUB_REPOSITORY}
  ref: ${GITHUB_SHA}

docs:
  hello_world: |
    ATTACH 'ducklake:demo.ducklake' AS lake;
    CREATE TABLE lake.events AS FROM range(1000);
    INSERT INTO lake.events FROM range(1000, 2000);
    CALL merge_adjacent_files('lake', 'events');
  extended_description: |
    Merges the small files of DuckLake tables, and rewrites files that hold many deleted rows. A merge keeps rows,
    row ids, time travel and the change feed as they were, also beside other writers. It runs as one call, by a
    stored policy, or unattended.
