"""A loopback proxy that counts HTTP requests, and holds each one back as a distant store would."""

import re
import socket
import threading
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote

_REQUEST_LINE = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) (\S+) HTTP/1\.1\r\n")


class Request(NamedTuple):
    method: str  # "COPY" for a copy on the server
    target: str


class LatencyProxy:
    def __init__(self, server: str, seconds: float = 0.0) -> None:
        """`server` is a host and port on loopback."""
        host, port = server.split(":")
        self._server, self.seconds = (host, int(port)), seconds
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.requests: list[Request] = []
        self.before = lambda request: None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "LatencyProxy":
        return self

    def __exit__(self, *_: object) -> None:
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(self._server) as server:
            threading.Thread(target=self._relay, args=(server, client), daemon=True).start()
            self._relay(client, server)

    def _relay(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while chunk := source.recv(1 << 18):
                if line := _REQUEST_LINE.match(chunk):
                    method = "COPY" if b"x-amz-copy-source" in chunk[:4096].lower() else line[1].decode()
                    self.requests.append(request := Request(method, unquote(line[2].decode())))
                    self.before(request)
                    time.sleep(self.seconds)
                sink.sendall(chunk)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
