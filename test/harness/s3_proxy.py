# SPDX-License-Identifier: BSD-3-Clause
"""Stands on loopback before the S3 server, to make its listings short and its answers fail."""

import threading
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.s3 import ACCESS_KEY, SECRET_KEY, S3Server

THROTTLE, BREAK, DENY = (503, "SlowDown"), (500, "InternalError"), (403, "AccessDenied")
UNKNOWN = 501, "NotImplemented"
# The server does what was asked, and the client gets none of the answer, or half.
LOSE_ANSWER, CUT_ANSWER = "lose", "cut"

_PAGE_KEYS = 2
_PASSED = ("range", "if-none-match", "content-md5", "x-amz-object-lock")


class S3Proxy:
    def __init__(self, server: S3Server) -> None:
        # Is given the method and the path, and returns one of the faults above or None.
        self.fault: Callable[[str, str], object] = lambda method, path: None
        self.requests: list[tuple[str, str]] = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.proxy, self._http.s3 = self, server
        self.environment = server.environment()
        self.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.02]).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.proxy.requests.append((self.command, self.path))
        fault = self.server.proxy.fault(self.command, self.path)
        if isinstance(fault, tuple):
            status, headers = fault[0], []
            content = f"<Error><Code>{fault[1]}</Code><Message>{ACCESS_KEY}</Message></Error>"
            content = content.encode()
        else:
            status, headers, content = self._forward(body)
        self.close_connection = True
        if fault == LOSE_ANSWER:
            return
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(content)), ("Connection", "close")]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == CUT_ANSWER else content)

    do_PUT = do_DELETE = do_GET

    def _forward(self, body: bytes) -> tuple[int, list[tuple[str, str]], bytes]:
        path = f"{self.path}&max-keys={_PAGE_KEYS}" if "prefix=" in self.path else self.path
        headers = {k: v for k, v in self.headers.items() if k.lower().startswith(_PASSED)}
        request = AWSRequest(self.command, self.server.s3.endpoint + path, headers, body)
        S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", "us-east-1").add_auth(request)
        with closing(HTTPConnection("127.0.0.1", self.server.s3.port)) as connection:
            connection.request(self.command, path, body, dict(request.headers))
            reply = connection.getresponse()
            kept = [pair for pair in reply.getheaders() if pair[0].lower().startswith("x-amz")]
            return reply.status, kept, reply.read()

    def log_message(self, *_: object) -> None:
        pass
