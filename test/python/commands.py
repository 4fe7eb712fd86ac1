"""Fixtures that run the command `lake-compactor` in this process."""

import json
import signal
from dataclasses import dataclass

import pytest

from harness import EXTENSION, literal
from harness.database import TOOLS, extension_file
from lake_compactor.command import main


@dataclass
class Ended:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def surroundings(monkeypatch):
    monkeypatch.setenv("LAKE_COMPACTOR", str(EXTENSION))
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def command_line(tmp_path, surroundings):
    """The words of a command on a lake, with an --init file that loads what the lake needs."""

    def words(command, lake, *further, address=None, init=""):
        extensions = ["ducklake", *lake.catalog.extensions, *lake.store.extensions]
        script = f"SET autoinstall_known_extensions = false; SET secret_directory = {literal(TOOLS / 'secrets')};"
        script += "".join(f"LOAD {literal(extension_file(name))};" for name in extensions)
        (tmp_path / "init.sql").write_text(f"{script}{lake.store.secret};\n{init}", encoding="utf-8-sig")
        address = address or f"ducklake:{lake.catalog.address}"
        return [*command.split(), address, "--init", str(tmp_path / "init.sql"), *further]

    return words


@pytest.fixture
def run(command_line, capsys):
    def ended(command, lake, *further, **changes):
        lake.detach()
        try:
            status = main(command_line(command, lake, *further, **changes))
        except SystemExit as usage:
            status = usage.code
        lake.attach(lake.catalog, lake.store)
        return Ended(status, *capsys.readouterr())

    return ended
