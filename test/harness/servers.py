"""Real PostgreSQL, S3 and Azure Blob servers on loopback, each with throw-away data."""

from __future__ import annotations

import base64
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from pyarrow import fs

from harness.database import TOOLS
from harness.lake import Catalog, Store

HOST = "127.0.0.1"
START_SECONDS = 120
AnyServer = TypeVar("AnyServer", bound="Server")

# Keeps the AWS client inside pyarrow from looking for a cloud machine's credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def program(name: str) -> Path:
    path = TOOLS / "bin" / name
    if not path.exists():
        raise FileNotFoundError(f"{name} is not installed: run `make configure`")
    return path


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def _unique_name() -> str:
    return f"lake{uuid.uuid4().hex}"


class Server:
    """A child process that lives as long as the `with` block."""

    #: By its name, since Windows could not import this file otherwise.
    stop_signal = "SIGKILL"

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="lake-compactor-"))

    def _start(self, command: list[Any], first_request: Callable[[], object], **popen: Any) -> None:
        log = self.folder / "server.log"
        with log.open("w") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, cwd=self.folder, **popen)
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                socket.create_connection((HOST, self.port)).close()
                first_request()
                return
            except (OSError, psycopg.OperationalError) as error:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    self.process.kill()
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}") from error
                time.sleep(0.1)

    def __enter__(self: AnyServer) -> AnyServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.send_signal(signal.Signals[self.stop_signal])
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    stop_signal = "SIGQUIT"
    user = "compactor"
    password = "postgres-test-password"

    def __init__(self) -> None:
        super().__init__()
        (self.folder / "password").write_text(self.password)
        # PostgreSQL refuses to run as root.
        account: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}
        if account:
            shutil.chown(self.folder, **account)
        initdb = ["-D", "data", "-U", self.user, "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale"]
        subprocess.run(
            [program("initdb"), *initdb, "--no-sync"], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **account
        )
        command = [program("postgres"), "-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F", "-N", "300"]
        self._start(command, lambda: self.connect().close(), **account)

    def connect(self, database: str = "postgres") -> psycopg.Connection[Any]:
        return psycopg.connect(self.dsn(database), autocommit=True)

    def database(self, template: str = "template1") -> str:
        """Creates a database, by default an empty one, and returns its name."""
        name = _unique_name()
        with self.connect() as admin:
            admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def drop(self, database: str) -> None:
        with self.connect() as admin:
            admin.execute(f"DROP DATABASE {database} WITH (FORCE)")

    def dsn(self, database: str, port: int | None = None) -> str:
        login = f"user={self.user} password={self.password} sslmode=disable gssencmode=disable"
        return f"host={HOST} port={port or self.port} dbname={database} {login}"

    def catalog(self, database: str | None = None, port: int | None = None) -> Catalog:
        """A catalog in a new database, unless one is named. `port` is that of a proxy."""
        return Catalog(f"postgres:{self.dsn(database or self.database(), port)}", ("postgres_scanner",))


class S3(Server):
    key = "compactor"
    secret = "s3-test-secret-key"
    bucket = "lakes"

    def __init__(self) -> None:
        super().__init__()
        settings = {"ROOT_USER": self.key, "ROOT_PASSWORD": self.secret}
        settings |= dict.fromkeys(["BROWSER", "UPDATE", "CALLHOME_ENABLE"], "off")
        #: Reaches the objects behind DuckDB's back.
        self.files = fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            region="us-east-1",
            endpoint_override=f"http://{HOST}:{self.port}",
            allow_bucket_creation=True,
        )
        self._start(
            [program("minio"), "server", "--quiet", "--address", f"{HOST}:{self.port}", "data"],
            lambda: self.files.create_dir(self.bucket),
            env={"HOME": str(self.folder)} | {f"MINIO_{name}": value for name, value in settings.items()},
        )

    def store(self, path: str | None = None, port: int | None = None) -> Store:
        """A store under a new prefix, unless `path` names one. `port` is that of a proxy."""
        secret = f"""CREATE OR REPLACE SECRET store (
            TYPE s3, KEY_ID '{self.key}', SECRET '{self.secret}', REGION 'us-east-1',
            ENDPOINT '{HOST}:{port or self.port}', URL_STYLE 'path', USE_SSL false)"""
        return Store(path or f"s3://{self.bucket}/{_unique_name()}/", ("httpfs",), secret)


class Azurite(Server):
    account = "compactor"
    key = base64.b64encode(b"azure-test-account-key").decode()
    container = "lakes"

    def __init__(self) -> None:
        command = [program("azurite-blob"), "--silent", "--disableTelemetry", "--skipApiVersionCheck"]
        super().__init__()
        files = fs.AzureFileSystem(
            self.account,
            account_key=self.key,
            blob_storage_authority=f"{HOST}:{self.port}",
            dfs_storage_authority=f"{HOST}:{self.port}",
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )
        self._start(
            [*command, "--inMemoryPersistence", "--blobHost", HOST, "--blobPort", str(self.port)],
            lambda: files.create_dir(self.container),
            env=os.environ | {"AZURITE_ACCOUNTS": f"{self.account}:{self.key}"},
        )

    def store(self) -> Store:
        connection = (
            f"DefaultEndpointsProtocol=http;AccountName={self.account};AccountKey={self.key};"
            f"BlobEndpoint=http://{HOST}:{self.port}/{self.account}"
        )
        secret = f"CREATE OR REPLACE SECRET store (TYPE azure, CONNECTION_STRING '{connection}')"
        return Store(f"az://{self.container}/{_unique_name()}/", ("azure",), secret)
