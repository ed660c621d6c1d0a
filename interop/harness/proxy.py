"""A proxy on loopback that records a store's requests, and refuses or delays those that a test picks."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

CHUNK_BYTES = 64 * 1024


@dataclass
class Fault:
    """A fault to inject into one request. With a `status`, the proxy answers without asking the store."""

    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    # The pause after each chunk of the request body and of the response body.
    pause_seconds: float = 0
    # Where the response stalls, if at all: "head" is before the headers, "body" is halfway through the body.
    stalls_at: str | None = None


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, endpoint: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = urlsplit(endpoint).netloc
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[str] = []
        self.fault: Callable[[str], Fault | None] = lambda _: None
        self.has_ended = threading.Event()

    def count(self, *parts: str) -> int:
        return sum(all(part in request for part in parts) for request in self.requests)

    def handle_error(self, *_: Any) -> None:
        """Ignores errors, which are expected because clients disconnect from stalled requests."""


class _Relay(BaseHTTPRequestHandler):
    server: Proxy

    def relay(self) -> None:
        request = f"{self.command} {self.path}"
        self.server.requests.append(request)
        fault = self.server.fault(request) or Fault()
        size, body = int(self.headers.get("Content-Length", 0)), bytearray()
        for start in range(0, size, CHUNK_BYTES):
            body += self.rfile.read(min(CHUNK_BYTES, size - start))
            time.sleep(fault.pause_seconds)
        if fault.stalls_at == "head":
            self.server.has_ended.wait()
        elif fault.status:
            self.answer(fault, fault.status, fault.headers, b"")
        else:
            with closing(http.client.HTTPConnection(self.server.target)) as store:
                store.request(self.command, self.path, body, dict(self.headers))
                answer = store.getresponse()
                self.answer(fault, answer.status, dict(answer.headers), answer.read())

    def answer(self, fault: Fault, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        if fault.stalls_at == "body":
            self.wfile.write(body[: len(body) // 2])
            self.server.has_ended.wait()
            return
        for start in range(0, len(body), CHUNK_BYTES):
            self.wfile.write(body[start : start + CHUNK_BYTES])
            time.sleep(fault.pause_seconds)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def proxy_for(endpoint: str) -> Iterator[Proxy]:
    with Proxy(endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.has_ended.set()
            proxy.shutdown()
