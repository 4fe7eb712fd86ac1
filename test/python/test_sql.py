from pathlib import Path

import pytest

from harness import sqllogic

FOLDER = Path(__file__).parent.parent / "sql"


@pytest.mark.parametrize("name", sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.test")))
def test_sqllogictest_file(name, tmp_path):
    sqllogic.run(FOLDER / name, tmp_path)
