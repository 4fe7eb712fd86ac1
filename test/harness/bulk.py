"""Lakes of very many files, in seconds."""

import os
from pathlib import Path

from harness.lake import Lake


def multiply(lake: Lake, files: int) -> None:
    """Grows a local lake's one plain table to this many files, by repeating the files that it has.

    Each new file is a hard link with a snapshot and row ids of its own, as if one INSERT had written it.
    """
    meta = lake.metadata
    originals = lake.files()
    folder = Path(originals[0]).parent
    lake.sql(
        f"""CREATE TEMP TABLE repeats AS
            SELECT f.*, n || '-' || f.path AS new_path, f.path AS old_path,
                   s.snapshot_id + 1 + n AS new_snapshot, s.next_file_id + n AS new_id,
                   s.schema_version, s.next_catalog_id,
                   t.next_row_id + sum(f.record_count) OVER (ORDER BY n) - f.record_count AS new_row_id
            FROM range({files - len(originals)}) r(n)
            JOIN (SELECT *, row_number() OVER (ORDER BY data_file_id) - 1 AS nth FROM {meta}.ducklake_data_file) f
                ON nth = n % {len(originals)}
            JOIN {meta}.ducklake_table_stats t USING (table_id),
            (FROM {meta}.ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1) s
            ORDER BY n;
        INSERT INTO {meta}.ducklake_snapshot BY NAME
            SELECT new_snapshot AS snapshot_id, now() AS snapshot_time, schema_version, next_catalog_id,
                   new_id + 1 AS next_file_id FROM repeats;
        INSERT INTO {meta}.ducklake_snapshot_changes (snapshot_id, changes_made)
            SELECT new_snapshot, 'inserted_into_table:' || table_id FROM repeats;
        INSERT INTO {meta}.ducklake_data_file BY NAME
            SELECT new_id AS data_file_id, new_snapshot AS begin_snapshot, new_path AS path, new_row_id AS row_id_start,
                   table_id, path_is_relative, file_format, record_count, file_size_bytes, footer_size FROM repeats;
        INSERT INTO {meta}.ducklake_file_column_stats
            SELECT s.* REPLACE (new_id AS data_file_id)
            FROM {meta}.ducklake_file_column_stats s JOIN repeats USING (data_file_id) ORDER BY new_id, column_id;
        UPDATE {meta}.ducklake_table_stats SET record_count = rows, next_row_id = rows, file_size_bytes = bytes
            FROM (SELECT sum(record_count) AS rows, sum(file_size_bytes) AS bytes FROM {meta}.ducklake_data_file)"""
    )
    for old, new in lake.sql("SELECT old_path, new_path FROM repeats"):
        os.link(folder / old, folder / new)
    lake.reopen()


def dropped_tables(count: int, per_snapshot: int) -> list[str]:
    """Statements for a PostgreSQL catalog, each for a transaction of its own. They add tables that were created, given
    an inlined row, and dropped, a month ago."""
    last = "(SELECT * FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1) last"
    statements = [
        f"""CREATE TABLE dropped AS
                SELECT next_catalog_id + n AS id, snapshot_id + 1 + n / {per_snapshot} * 2 AS created
                FROM {last}, generate_series(0, {count - 1}) n;
            INSERT INTO ducklake_table
                SELECT id, gen_random_uuid(), created, created + 1, 0, 'd' || id, 'd' || id || '/', true FROM dropped;
            INSERT INTO ducklake_column (column_id, begin_snapshot, end_snapshot, table_id, column_order, column_name,
                                         column_type, nulls_allowed)
                SELECT c, created, created + 1, id, c, 'c' || c, 'varchar', true FROM dropped, generate_series(1, 3) c;
            INSERT INTO ducklake_table_stats SELECT id, 1, 1, 0 FROM dropped;
            INSERT INTO ducklake_table_column_stats (table_id, column_id, contains_null, min_value, max_value)
                SELECT id, c, false, 'a', 'a' FROM dropped, generate_series(1, 3) c;
            INSERT INTO ducklake_schema_versions SELECT created, created, id FROM dropped;
            INSERT INTO ducklake_inlined_data_tables
                SELECT id, 'ducklake_inlined_data_' || id || '_' || created, created FROM dropped;
            INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made)
                SELECT created, string_agg('created_table:"main"."d' || id || '",inlined_insert:' || id, ',')
                FROM dropped GROUP BY created
                UNION ALL SELECT created + 1, string_agg('dropped_table:' || id, ',') FROM dropped GROUP BY created;
            INSERT INTO ducklake_snapshot
                SELECT s, now(), s, next_catalog_id + {count}, next_file_id
                FROM {last}, generate_series(snapshot_id + 1, (SELECT max(created) + 1 FROM dropped)) s;
            UPDATE ducklake_snapshot SET snapshot_time = now() - INTERVAL '30 days'"""
    ]
    # PostgreSQL has room for the locks of only so many new tables.
    for first in range(0, count, 500):
        statements.append(
            f"""DO $$ DECLARE t RECORD; BEGIN
                FOR t IN SELECT * FROM dropped ORDER BY id LIMIT 500 OFFSET {first} LOOP
                    EXECUTE format('CREATE TABLE ducklake_inlined_data_%s_%s AS SELECT 0::BIGINT AS row_id,
                                    %2$s::BIGINT AS begin_snapshot, NULL::BIGINT AS end_snapshot,
                                    %L::BYTEA AS c1, %3$L::BYTEA AS c2, %3$L::BYTEA AS c3', t.id, t.created, 'a');
                END LOOP; END $$"""
        )
    return [*statements, "DROP TABLE dropped"]
