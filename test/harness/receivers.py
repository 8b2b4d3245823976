# SPDX-License-Identifier: BSD-3-Clause
"""A webhook and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer

from harness.checks import wait_until

SECRET = "hunter2secret"


def _serve(lab, handler):
    server = ThreadingTCPServer(("127.0.0.1", 0), handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    lab.cleanup.callback(server.server_close)
    lab.cleanup.callback(server.shutdown)
    return f"127.0.0.1:{server.server_address[1]}"


class Webhook:
    """Answers with `status`. While that is None, it does not answer."""

    def __init__(self, lab, status=200):
        self.status = status
        self.attempts = 0
        self.taken = []
        hook, ended = self, threading.Event()
        lab.cleanup.callback(ended.set)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                hook.attempts += 1
                if status is None:
                    ended.wait()
                    return
                if status == 200:
                    hook.taken.append(body)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self.address = _serve(lab, Handler)
        # It waits for an answer for longer than any test does.
        self.url = f"json://user:{SECRET}@{self.address}/{SECRET}?rto=600"

    def titles(self):
        """Without the host's name."""
        return [each["title"].partition(": ")[2] for each in self.taken]

    def wait_for(self, words):
        def matches():
            return [each for each in self.taken if words in each["title"]]

        wait_until(matches, f"a message with {words!r} in its title")
        return matches()[0]


class MailServer:
    def __init__(self, lab):
        self.taken = taken = []

        class Handler(StreamRequestHandler):
            def handle(self):
                self.wfile.write(b"220 ready\r\n")
                for line in self.rfile:
                    if line.upper().startswith(b"DATA"):
                        self.wfile.write(b"354 go on\r\n")
                        data = b"".join(iter(self.rfile.readline, b".\r\n"))
                        taken.append(email.message_from_bytes(data, policy=email.policy.default))
                    self.wfile.write(b"250 ok\r\n")

        self.url = f"mailto://{_serve(lab, Handler)}?from=watch@example.com&to=ops@example.com"
