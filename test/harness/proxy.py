"""Loopback proxies that stand between DuckDB and a test server, to watch, delay and break their traffic."""

from __future__ import annotations

import select
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from http.client import HTTPConnection, parse_headers
from typing import TypeVar

from harness.servers import HOST
from harness.waiting import wait_until

AnyProxy = TypeVar("AnyProxy", bound="Proxy")


class Fault(Enum):
    #: The connection is cut, and the server never sees the request.
    LOSE_REQUEST = auto()
    #: The server acts on the request, and the connection is cut before it answers.
    LOSE_REPLY = auto()
    #: TCP only: the connection is cut, and the request reaches the server only after the client has come back and
    #: run a whole transaction of its own.
    DELIVER_LATE = auto()
    #: HTTP only: the answer is 403.
    DENY = auto()
    #: HTTP only: the connection is cut halfway through the answer's body.
    TRUNCATE = auto()


@dataclass(frozen=True)
class Request:
    """For HTTP, its method and path. For other protocols, only the bytes that were sent."""

    body: bytes
    method: str = ""
    path: str = ""


class Proxy(ABC):
    def __init__(self, server_port: int, latency: float = 0) -> None:
        self.server_port = server_port
        #: Seconds added to each request.
        self.latency = latency
        #: Sees each request before the server does. It may block, act on the lake, or return a fault.
        self.intercept: Callable[[Request], Fault | None] = lambda _: None
        self.requests: list[Request] = []
        self._listener = socket.create_server((HOST, 0), backlog=256)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self: AnyProxy) -> AnyProxy:
        return self

    def __exit__(self, *_: object) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((HOST, self.server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._relay(client, server)

    def _admit(self, request: Request) -> Fault | None:
        self.requests.append(request)
        time.sleep(self.latency)
        return self.intercept(request)

    @abstractmethod
    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        """Carries one connection's traffic. Returning cuts it."""


class TcpProxy(Proxy):
    """For a protocol such as PostgreSQL's, where what the client sends in one go is a request."""

    #: All that the server has sent.
    replied_bytes = 0

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        fault = None
        while True:
            source = select.select([server, client], [], [])[0][0]
            data = source.recv(1 << 20)
            if not data or (source is server and fault is Fault.LOSE_REPLY):
                return
            if source is client and (fault := self._admit(Request(data)) or fault) is Fault.LOSE_REQUEST:
                return
            if fault is Fault.DELIVER_LATE:
                self._cut_and_await_next_transaction(client)
                server.sendall(data)
                server.recv(1)
                return
            if source is server:
                self.replied_bytes += len(data)
            (server if source is client else client).sendall(data)

    def _cut_and_await_next_transaction(self, client: socket.socket) -> None:
        earlier = len(self.requests)
        client.close()

        def has_ended() -> bool:
            later = b"".join(request.body for request in self.requests[earlier:])
            _, _, after_first_look = later.partition(b"ducklake_")
            return b"COMMIT" in after_first_look or b"ROLLBACK" in after_first_look

        wait_until(has_ended)


class HttpProxy(Proxy):
    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        upstream = HTTPConnection(HOST, self.server_port)
        upstream.sock = server
        with client.makefile("rb") as incoming:
            while line := incoming.readline():
                method, path, _ = line.decode().split()
                headers = parse_headers(incoming)
                if "Expect" in headers:
                    del headers["Expect"]
                    client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
                request = Request(incoming.read(int(headers.get("Content-Length", 0))), method, path)
                fault = self._admit(request)
                if fault is Fault.LOSE_REQUEST:
                    return
                if fault is Fault.DENY:
                    client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
                    continue
                upstream.request(method, path, request.body or None, dict(headers))
                reply = upstream.getresponse()
                body = reply.read()
                if fault is Fault.LOSE_REPLY:
                    return
                if reply.chunked:
                    del reply.headers["Transfer-Encoding"]
                    reply.headers["Content-Length"] = str(len(body))
                fields = "".join(f"{name}: {value}\r\n" for name, value in reply.getheaders())
                head = f"HTTP/1.1 {reply.status} {reply.reason}\r\n{fields}\r\n".encode()
                if fault is Fault.TRUNCATE:
                    client.sendall(head + body[: len(body) // 2])
                    return
                client.sendall(head + body)
