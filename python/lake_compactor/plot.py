"""Plots a table's files by size tier or by key range. It needs the extra `plot`."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import duckdb

from lake_compactor.sql import function_call, identifier, records

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Measure = TypeVar("Measure")
#: The arguments that name a table, beside the table itself.
SCOPE = ("schema", "metadata_catalog", "metadata_schema", "data_path")


class KeyRange(NamedTuple):
    least: Any
    greatest: Any


def plot_tiers(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None = None,
    *,
    compact: Callable[..., object] | None = None,
    ax: Axes | None = None,
    **arguments: Any,
) -> Axes:
    """Draws how many files each size tier has.

    Given `compact`, such as `merge_adjacent_files`, it calls that with the further arguments, and draws the files
    before and after.
    """
    ax = ax or _new_axes()
    series = _before_and_after(_files_by_tier, con, lake, table, compact, arguments)
    width = 0.8 / len(series)
    for number, (moment, tiers) in enumerate(series.items()):
        offset = width * (number + 0.5) - 0.4
        places = [place + offset for place in range(len(tiers))]
        bars = ax.bar(places, list(tiers.values()), width, label=_legend(moment, sum(tiers.values())))
        ax.bar_label(bars, [f"{files:,}" if files else "" for files in tiers.values()])
        ax.set_xticks(range(len(tiers)), list(tiers))
    ax.locator_params(axis="y", integer=True)
    ax.set(xlabel="file size", ylabel="files")
    ax.set_title(f"{lake}.{table}" if table else lake, parse_math=False)
    ax.legend()
    return ax


def plot_key_ranges(
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str,
    column: str,
    *,
    compact: Callable[..., object] | None = None,
    ax: Axes | None = None,
    **arguments: Any,
) -> Axes:
    """Draws a line for each file, from its least to its greatest value of a column. It scans that column.

    A filter on a value reads every file whose line crosses it. Given `compact`, such as `reorganize_files`, it calls
    that with the further arguments, and draws the files before and after.
    """

    def key_ranges(con: duckdb.DuckDBPyConnection, lake: str, scope: dict[str, object]) -> list[KeyRange]:
        return _key_ranges(con, lake, scope, column)

    ax = ax or _new_axes()
    series = _before_and_after(key_ranges, con, lake, table, compact, arguments)
    places = _place_keys(ax, {key for ranges in series.values() for bounds in ranges for key in bounds})
    first_line = 0
    for number, (moment, ranges) in enumerate(series.items()):
        lines = range(first_line, first_line + len(ranges))
        starts = [places[bounds.least] for bounds in ranges]
        ends = [places[bounds.greatest] for bounds in ranges]
        ax.hlines(lines, starts, ends, color=f"C{number}", linewidth=3, label=_legend(moment, len(ranges)))
        # The line of a file with one value has no length, and shows only by these marks.
        ax.scatter(starts + ends, [*lines, *lines], color=f"C{number}", marker="|")
        first_line += len(ranges) + 1
    ax.invert_yaxis()
    ax.set(yticks=[], ylabel="files")
    ax.set_xlabel(column, parse_math=False)
    ax.set_title(f"{lake}.{table}", parse_math=False)
    ax.legend()
    return ax


def _new_axes() -> Axes:
    try:
        from matplotlib import pyplot
    except ImportError as missing:
        raise ImportError("a plot needs matplotlib: install it, or the extra lake-compactor[plot]") from missing
    _, ax = pyplot.subplots(figsize=(8, 4), layout="constrained")
    return ax


def _before_and_after(
    measure: Callable[[duckdb.DuckDBPyConnection, str, dict[str, object]], Measure],
    con: duckdb.DuckDBPyConnection,
    lake: str,
    table: str | None,
    compact: Callable[..., object] | None,
    arguments: dict[str, Any],
) -> dict[str, Measure]:
    scope = {"table_name": table} | {name: arguments.get(name) for name in SCOPE}
    if compact is None:
        if unused := arguments.keys() - SCOPE:
            raise TypeError(f"a plot takes {', '.join(sorted(unused))} only together with compact")
        return {"now": measure(con, lake, scope)}
    before = measure(con, lake, scope)
    compact(con, lake, table, **arguments)
    return {"before": before, "after": measure(con, lake, scope)}


def _legend(moment: str, files: int) -> str:
    return f"{moment}: 1 file" if files == 1 else f"{moment}: {files:,} files"


def _files_by_tier(con: duckdb.DuckDBPyConnection, lake: str, scope: dict[str, object]) -> dict[str, int]:
    status = function_call("compaction_status", [lake], scope)
    query = f"""SELECT min_file_size, max_file_size, sum(files)
                FROM (SELECT unnest(size_histogram, recursive := true) FROM {status.sql}) GROUP BY ALL ORDER BY ALL"""
    tiers = con.execute(query, status.parameters).fetchall()
    return {tier_label(least, bound): files for least, bound, files in tiers}


def tier_label(least: int, bound: int | None) -> str:
    if bound is None:
        return f"≥ {least / 1e6:g} MB"
    if least == 0:
        return f"< {bound / 1e6:g} MB"
    return f"{least / 1e6:g} to {bound / 1e6:g} MB"


def _key_ranges(con: duckdb.DuckDBPyConnection, lake: str, scope: dict[str, object], column: str) -> list[KeyRange]:
    # The extension finds the table, so that it is the one that a compaction by this name takes.
    partitions = records(con, function_call("compaction_status", [lake], scope))
    if not partitions:
        return []
    source = ".".join(map(identifier, [lake, partitions[0]["schema_name"], partitions[0]["table_name"]]))
    key = identifier(column)
    query = f"""SELECT min({key}), max({key}) FROM {source}
                WHERE {key} IS NOT NULL AND NOT starts_with(filename, 'ducklake_inlined_data')
                GROUP BY filename ORDER BY ALL"""
    return [KeyRange(*row) for row in con.execute(query).fetchall()]


def _place_keys(ax: Axes, keys: set[Any]) -> dict[Any, Any]:
    """Numbers and times are their own places on the axis. Other keys, such as text, are spread evenly in order."""
    if all(isinstance(key, date) for key in keys):
        return {key: key for key in keys}
    if all(isinstance(key, int | float | Decimal) and isfinite(key) for key in keys):
        return {key: float(key) for key in keys}
    # DuckDB orders NaN, the one value that differs from itself, last.
    ordered = sorted(keys, key=lambda key: (key != key, key))
    labelled = range(0, len(ordered), max(1, len(ordered) // 6))
    ax.set_xticks(labelled, [str(ordered[place])[:12] for place in labelled], parse_math=False)
    return {key: place for place, key in enumerate(ordered)}
