"""Runs the examples of one Markdown page, in order, in the current folder: `python -m harness.manual PAGE`.

- `sql` blocks run on `con`, and `python` blocks can use or replace it. At first it has the extension loaded, and
  `shop.ducklake` attached as `lake`, with a table `events` of small files.
- A block that attaches a lake finds `lake` detached.
- A block whose first line is a comment of just a file's name, such as `# profiles.yml`, is written to that file.
- In `sh` blocks, the commands that begin with `dbt` or `lake-compactor` run, except for `lake-compactor serve`.
- A block whose first line is a comment that begins `Not run by the tests:` is left out.
"""

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.database import connect, has_extension

ATTACH = "ATTACH 'ducklake:shop.ducklake' AS lake"
FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NOT_RUN = re.compile(r"(--|#) Not run by the tests: \S")
FILE_NAME = re.compile(r"(?:--|#) ([\w/]+\.(?:sql|toml|yml|py))\n")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str


def blocks(page: Path) -> list[Block]:
    text = page.read_text()
    found = []
    for fenced in FENCED.finditer(text):
        line = text.count("\n", 0, fenced.start()) + 1
        found.append(Block(line, language=fenced[2], text=textwrap.dedent(fenced[3])))
    return [block for block in found if not NOT_RUN.match(block.text)]


def prepared() -> dict[str, Any]:
    con = connect(*filter(has_extension, ["ducklake", "httpfs", "lake_compactor"]))
    con.execute(ATTACH)
    con.execute("CREATE TABLE lake.events (id BIGINT, seen TIMESTAMP, kind VARCHAR, amount DOUBLE)")
    for first in range(0, 12_000, 1000):
        con.execute(
            f"""INSERT INTO lake.events
                SELECT i, TIMESTAMP '2026-01-01' + to_seconds(i), ['view', 'click', 'order'][1 + i % 3], i % 997 / 10
                FROM range({first}, {first + 1000}) r(i)"""
        )
    return {"__name__": "__main__", "con": con}


def release_lake(names: dict[str, Any]) -> None:
    names["con"].execute("USE memory; DETACH DATABASE IF EXISTS lake")


def run(block: Block, names: dict[str, Any]) -> None:
    if file_name := FILE_NAME.match(block.text):
        path = Path(file_name[1])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)
    elif block.language == "sh":
        for command in re.findall(r"^(?:dbt|lake-compactor(?! serve)) (?:.*\\\n)*.*", block.text, re.MULTILINE):
            release_lake(names)
            subprocess.run(command, shell=True, check=True)
            names["con"].execute(ATTACH)
    elif block.language in ("sql", "python"):
        if re.search(r"ATTACH .*ducklake:", block.text):
            release_lake(names)
        if block.language == "python":
            exec(block.text, names)
        else:
            for statement in names["con"].extract_statements(block.text):
                names["con"].execute(statement).fetchall()


def main(page: Path) -> None:
    names = prepared()
    for block in blocks(page):
        print(f"{page}:{block.line}", flush=True)
        run(block, names)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
