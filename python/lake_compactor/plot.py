"""Plots a table's files by size tier. It needs the extra `plot`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import duckdb

from lake_compactor.sql import function_call

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    try:
        from matplotlib import pyplot, ticker
    except ImportError as missing:
        raise ImportError("plot_tiers needs matplotlib: install it, or the extra lake-compactor[plot]") from missing

    scope = {name: arguments.get(name) for name in ("schema", "metadata_catalog", "metadata_schema", "data_path")}
    if compact is None and (unused := arguments.keys() - scope):
        raise TypeError(f"plot_tiers takes {', '.join(sorted(unused))} only together with compact")
    series = {"before" if compact else "now": _tiers(con, lake, {"table_name": table, **scope})}
    if compact:
        compact(con, lake, table, **arguments)
        series["after"] = _tiers(con, lake, {"table_name": table, **scope})

    ax = ax or pyplot.subplots(figsize=(8, 4), layout="constrained")[1]
    width = 0.8 / len(series)
    for number, (moment, tiers) in enumerate(series.items()):
        places = [place + width * (number + 0.5) - 0.4 for place in range(len(tiers))]
        total = sum(tiers.values())
        bars = ax.bar(places, list(tiers.values()), width, label=f"{moment}: {total:,} file{'s' * (total != 1)}")
        ax.bar_label(bars, [f"{files:,}" if files else "" for files in tiers.values()])
        ax.set_xticks(range(len(tiers)), list(tiers))
    ax.yaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.set(xlabel="file size", ylabel="files")
    ax.set_title(f"{lake}.{table}" if table else lake, parse_math=False)
    ax.legend()
    return ax


def _tiers(con: duckdb.DuckDBPyConnection, lake: str, scope: dict[str, object]) -> dict[str, int]:
    call, parameters = function_call("compaction_status", [lake], scope)
    query = f"""SELECT min_file_size, max_file_size, sum(files)
                FROM (SELECT unnest(size_histogram, recursive := true) FROM {call}) GROUP BY ALL ORDER BY ALL"""
    return {_label(least, bound): files for least, bound, files in con.execute(query, parameters).fetchall()}


def _label(least: int, bound: int | None) -> str:
    if bound is None:
        return f"≥ {least / 1e6:g} MB"
    return f"{least / 1e6:g} to {bound / 1e6:g} MB" if least else f"< {bound / 1e6:g} MB"
