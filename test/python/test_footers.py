"""An input's footer is compared with the catalog, so that no column is taken for absent."""

from pathlib import Path

import pytest

from harness import unchanged

#: In Thrift, the end of a column's description: the header of the field id, the id, and the end of the struct.
FIELD_ID = b"\x35%c"


def change_field_id(path, column, old, new):
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    at = data.index(FIELD_ID % (2 * old), data.index(column.encode(), footer))
    path.write_bytes(data[:at] + FIELD_ID % new + data[at + 2 :])


@pytest.mark.damages_lake
@pytest.mark.parametrize("bit", range(7))
def test_a_flipped_bit_in_a_field_id_fails_that_file_alone(lake, bit):
    lake.fill(files=4)
    damaged = Path(lake.files()[1])
    healthy = damaged.read_bytes()
    change_field_id(damaged, "label", old=2, new=(2 * 2) ^ (1 << bit))
    rows = lake.merge(on_error="report")
    (failed,) = [row["reason"] for row in rows if row["status"] == "failed"]
    assert damaged.name in failed
    assert "its footer disagrees with the catalog" in failed
    assert len(lake.files()) == 2
    damaged.write_bytes(healthy)
    lake.reopen()
    assert lake.value("SELECT count(label) FROM lake.t") == 400


def test_a_column_that_was_dropped_and_added_again_is_no_damage(lake):
    lake.fill(files=2)
    lake.sql("ALTER TABLE lake.t DROP COLUMN label; ALTER TABLE lake.t ADD COLUMN label VARCHAR")
    lake.fill(files=2, start=200)
    lake.expire()
    with unchanged(lake):
        lake.merge(verify=True)
    assert len(lake.files()) == 1
