"""How the command ends when it cannot do its work."""

import re

FAILED = 1
BAD_USAGE = 2

#: DuckDB's errors about PostgreSQL quote the connection string.
PASSWORD = re.compile(r"""(?<=password)\s*=\s*(?:'(?:\\.|[^'\\])*'|[^\s"]+)""", re.IGNORECASE)
PASSWORD_IN_URL = re.compile(r"(://[^:/@\s]*):\S*@")
#: Where an error goes on to quote its statement, which may be a CREATE SECRET.
QUOTED_STATEMENT = re.compile(r"( at or near |\s*\nLINE \d+:).*", re.DOTALL)


class CommandError(Exception):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def without_secrets(error: Exception) -> str:
    return without_passwords(QUOTED_STATEMENT.sub("", str(error)))


def without_passwords(text: str) -> str:
    return PASSWORD_IN_URL.sub(r"\1:***@", PASSWORD.sub("=***", text))
