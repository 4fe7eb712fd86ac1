//! What upkeep asks of the catalog, and its calls of DuckLake's own functions.
