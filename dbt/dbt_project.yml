name: lake_compactor
version: 0.1.0
config-version: 2
require-dbt-version: ">=1.8.0"
