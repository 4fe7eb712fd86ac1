"""The box and the types of a rewritten geometry column are those of the rows that it keeps."""

import json
import random

import pytest
from inspection import statistics

from harness import unchanged


def random_geometry(chance, dimensions, depth=0):
    def listed(make):
        return f"({', '.join(make() for _ in range(chance.randint(1, 3)))})"

    def point():
        return " ".join(str(chance.randint(-(10**6), 10**6) / 8) for _ in range(2 + len(dimensions)))

    def ring():
        first = point()
        return f"({first}, {point()}, {point()}, {first})"

    bodies = {
        "POINT": lambda: f"({point()})",
        "LINESTRING": ring,
        "POLYGON": lambda: listed(ring),
        "MULTIPOINT": lambda: listed(point),
        "MULTILINESTRING": lambda: listed(ring),
        "MULTIPOLYGON": lambda: listed(lambda: listed(ring)),
    }
    if depth < 2:
        bodies["GEOMETRYCOLLECTION"] = lambda: listed(lambda: random_geometry(chance, dimensions, depth + 1))
    kind = chance.choice(list(bodies))
    return f"{kind} {dimensions} {'EMPTY' if chance.random() < 0.1 else bodies[kind]()}"


def box_and_types(lake, table):
    (extra,) = [json.loads(row[-1]) for row in statistics(lake, table).values() if row[-1]]
    return extra["bbox"], sorted(extra["types"])


@pytest.mark.parametrize("seed", range(6))
def test_they_are_those_that_ducklake_writes_for_the_same_rows(lake, seed):
    chance = random.Random(seed)
    rows, repeats = chance.choice([(4, 1), (6, 40), (1500, 1)])
    lake.sql("CREATE TABLE lake.t (id BIGINT, shape GEOMETRY)")
    for _ in range(3):
        shapes = [random_geometry(chance, chance.choice(["", "Z", "M", "ZM"])) for _ in range(rows)]
        values = f"unnest(?) WITH ORDINALITY u(shape, id), range({repeats})"
        lake.sql(f"INSERT INTO lake.t SELECT id, shape::GEOMETRY FROM {values}", [*shapes, None])
    lake.sql("DELETE FROM lake.t WHERE id % 2 = 0 OR id > 1000; CREATE TABLE lake.stock AS FROM lake.t")
    with unchanged(lake):
        lake.rewrite("t", delete_threshold=0.01)
    lake.expire()
    assert box_and_types(lake, "t") == box_and_types(lake, "stock")
