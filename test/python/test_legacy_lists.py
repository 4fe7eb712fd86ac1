"""The layouts of lists and maps in the Parquet format's rules for backward compatibility."""

from dataclasses import dataclass
from typing import Any

import pytest

from harness import handmade, literal, unchanged
from harness.handmade import Field, field


@dataclass(frozen=True)
class Layout:
    """A column `c`, its values as the schema spells them, and the type and values that the format gives it."""

    schema: Field
    stored: list[Any]
    type: str
    read: list[Any]


def list_of(repeated, items, element_type, elements):
    """A list with two items, an empty one, a NULL, and a list with one item."""
    stored = [{repeated.name: items}, {repeated.name: []}, None, {repeated.name: items[:1]}]
    schema = field("optional group c (LIST)", repeated)
    return Layout(schema, stored, f"{element_type}[]", [elements, [], None, elements[:1]])


def map_of(declaration, repeated, key="key", value="value"):
    pairs = [{key: "a", value: 1}, {key: "b", value: None}]
    entry = field(repeated, field(f"required binary {key} (UTF8)"), field(f"optional int32 {value}"))
    stored = [{entry.name: pairs}, {entry.name: []}, None]
    return Layout(field(declaration, entry), stored, "MAP(VARCHAR, INTEGER)", [{"a": 1, "b": None}, {}, None])


def in_struct(inner):
    schema = field("optional group c", inner.schema)
    stored = [{"c": value} for value in inner.stored] + [None]
    return Layout(schema, stored, f"STRUCT(c {inner.type})", [{"c": value} for value in inner.read] + [None])


X = field("required int32 x")
OPTIONAL_X = field("optional int32 x")
Y = field("optional binary y (UTF8)")
XS = [{"x": 1}, {"x": 2}]
SOME_XS = [{"x": 1}, {"x": None}]
XYS = [{"x": 1, "y": "a"}, {"x": 2, "y": None}]

LAYOUTS = {
    "standard": list_of(
        field("repeated group list", field("optional int32 element")),
        [{"element": 1}, {"element": None}],
        "INTEGER",
        [1, None],
    ),
    "standard of one-field structs": list_of(
        field("repeated group list", field("optional group element", OPTIONAL_X)),
        [{"element": {"x": 1}}, {"element": None}, {"element": {"x": None}}],
        "STRUCT(x INTEGER)",
        [{"x": 1}, None, {"x": None}],
    ),
    "other names": list_of(field("repeated group element", X), XS, "INTEGER", [1, 2]),
    "other names, optional": list_of(field("repeated group element", OPTIONAL_X), SOME_XS, "INTEGER", [1, None]),
    "bag": list_of(
        field("repeated group bag", field("optional int32 array_element")),
        [{"array_element": 1}, {"array_element": None}],
        "INTEGER",
        [1, None],
    ),
    "bag of structs": list_of(
        field("repeated group bag", field("optional group array_element", X, Y)),
        [{"array_element": item} for item in XYS],
        "STRUCT(x INTEGER, y VARCHAR)",
        XYS,
    ),
    "repeated value": list_of(field("repeated int32 element"), [1, 2], "INTEGER", [1, 2]),
    "repeated value named array": list_of(field("repeated int32 array"), [1, 2], "INTEGER", [1, 2]),
    "repeated value named c_tuple": list_of(field("repeated int32 c_tuple"), [1, 2], "INTEGER", [1, 2]),
    "repeated group": list_of(field("repeated group element", X, Y), XYS, "STRUCT(x INTEGER, y VARCHAR)", XYS),
    "array of structs": list_of(field("repeated group array", X, Y), XYS, "STRUCT(x INTEGER, y VARCHAR)", XYS),
    "array of one-field structs": list_of(field("repeated group array", X), XS, "STRUCT(x INTEGER)", XS),
    "array of one optional field": list_of(
        field("repeated group array", OPTIONAL_X), SOME_XS, "STRUCT(x INTEGER)", SOME_XS
    ),
    "tuple of one-field structs": list_of(field("repeated group c_tuple", X), XS, "STRUCT(x INTEGER)", XS),
    "array of arrays": list_of(
        field("repeated group array (LIST)", field("repeated int32 array")),
        [{"array": [1, 2]}, {"array": []}],
        "INTEGER[]",
        [[1, 2], []],
    ),
    "group of one repeated field": list_of(
        field("repeated group element", field("repeated int32 x")),
        [{"x": [1, 2]}, {"x": []}],
        "STRUCT(x INTEGER[])",
        [{"x": [1, 2]}, {"x": []}],
    ),
    "required list": Layout(
        field("required group c (LIST)", field("repeated int32 array")),
        [{"array": [1, 2]}, {"array": []}],
        "INTEGER[]",
        [[1, 2], []],
    ),
    "bare repeated value": Layout(field("repeated int32 c"), [[1, 2], []], "INTEGER[]", [[1, 2], []]),
    "bare repeated group": Layout(
        field("repeated group c", X, Y), [XYS, []], "STRUCT(x INTEGER, y VARCHAR)[]", [XYS, []]
    ),
    "bare repeated one-field group": Layout(field("repeated group c", X), [XS, []], "STRUCT(x INTEGER)[]", [XS, []]),
    "standard map": map_of("optional group c (MAP)", "repeated group key_value"),
    "map with other names": map_of("optional group c (MAP)", "repeated group map", key="str", value="num"),
    "map with annotated entries": map_of("optional group c (MAP)", "repeated group map (MAP_KEY_VALUE)"),
    "MAP_KEY_VALUE for MAP": map_of("optional group c (MAP_KEY_VALUE)", "repeated group map"),
}
for name in ("bare repeated value", "array of one-field structs"):
    LAYOUTS[f"{name} in a struct"] = in_struct(LAYOUTS[name])


#: DuckLake imports these, and reads NULL for each element or for its only field.
MISREAD = ["bag", "bag of structs", "array of one-field structs", "array of one optional field"]
#: `ducklake_add_data_files` refuses these, or ends in an internal error on them. Other clients can register them.
REFUSED = [
    "repeated value",
    "repeated value named c_tuple",
    "repeated group",
    "tuple of one-field structs",
    "group of one repeated field",
    "bare repeated value",
    "bare repeated group",
    "bare repeated one-field group",
    "map with other names",
    "MAP_KEY_VALUE for MAP",
    "bare repeated value in a struct",
    "array of one-field structs in a struct",
]
READ_RIGHT = [name for name in LAYOUTS if name not in MISREAD + REFUSED]


def write(path, layout, first_id, copies):
    rows = [{"id": first_id + number, "c": value} for number, value in enumerate(layout.stored * copies)]
    handmade.write(path, [field("required int32 id"), layout.schema], rows)


def import_two_files(lake, folder, layout, copies=1):
    lake.sql(f"CREATE TABLE lake.t (id INTEGER, c {layout.type})")
    for number in range(2):
        write(folder / f"{number}.parquet", layout, number * copies * len(layout.stored), copies)
        lake.call("ducklake_add_data_files", "t", folder / f"{number}.parquet")


def register_two_files(lake, folder, layout):
    """Imports files in the standard layout, and then puts the layout's own in their place."""
    lake.sql(f"SET enable_external_file_cache = false; CREATE TABLE lake.t (id INTEGER, c {layout.type})")
    rows = len(layout.stored)
    for number in range(2):
        path = folder / f"{number}.parquet"
        lake.sql(f"COPY (SELECT 0 AS id, NULL::{layout.type} AS c FROM range({rows})) TO {literal(path)}")
        lake.call("ducklake_add_data_files", "t", path)
        write(path, layout, number * rows, copies=1)
        lake.sql(
            f"UPDATE {lake.metadata}.ducklake_data_file SET file_size_bytes = ?, footer_size = NULL WHERE path = ?",
            path.stat().st_size,
            str(path),
        )
    for statistics in ("ducklake_file_column_stats", "ducklake_table_column_stats"):
        lake.sql(f"DELETE FROM {lake.metadata}.{statistics}")
    lake.reopen()


def values(lake):
    return lake.column("SELECT c FROM lake.t ORDER BY id")


def merge_into_one(lake):
    assert [group["status"] for group in lake.merge()] == ["merged"]
    assert len(lake.files()) == 1


@pytest.mark.parametrize("name", READ_RIGHT)
def test_a_layout_reads_the_same_after_a_merge(lake, tmp_path, name):
    import_two_files(lake, tmp_path, LAYOUTS[name])
    with unchanged(lake):
        merge_into_one(lake)
    assert values(lake) == LAYOUTS[name].read * 2


@pytest.mark.parametrize("name", MISREAD)
def test_a_layout_that_ducklake_misreads_reads_right_after_a_merge(lake, tmp_path, name):
    import_two_files(lake, tmp_path, LAYOUTS[name])
    assert values(lake) != LAYOUTS[name].read * 2
    merge_into_one(lake)
    assert values(lake) == LAYOUTS[name].read * 2


@pytest.mark.parametrize("name", REFUSED)
def test_a_layout_that_another_client_registered_reads_right_after_a_merge(lake, tmp_path, name):
    register_two_files(lake, tmp_path, LAYOUTS[name])
    merge_into_one(lake)
    assert values(lake) == LAYOUTS[name].read * 2


@pytest.mark.parametrize("name", ["repeated value named array", "array of one-field structs", "array of arrays"])
def test_levels_are_translated_in_chunks_that_are_large_enough_to_copy(lake, tmp_path, name):
    import_two_files(lake, tmp_path, LAYOUTS[name], copies=5000)
    merge_into_one(lake)
    assert values(lake) == LAYOUTS[name].read * 10_000
