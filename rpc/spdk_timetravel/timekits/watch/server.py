# SPDX-License-Identifier: BSD-3-Clause
"""Serves /metrics: those of timekits metrics, and some about the target and the deliveries."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from .. import alerts, stores
from ..commands.metrics import exposition, samples_of
from ..errors import Failure
from ..scratch import is_temporary
from .outbox import Outbox
from .target import Look

# A look that takes longer than this counts as no answer, though it is still waited for.
_PATIENCE_SEC = 10


class Metrics(Collector):
    def __init__(self, outboxes: list[Outbox], interval: float) -> None:
        self.look = Look(answered=False)
        self._outboxes = outboxes
        self._interval = interval
        # However often they are asked for, the volumes' lines are made once for each look.
        self._lock = threading.Lock()
        self._rendered = self.look, b""

    def page(self) -> bytes:
        with self._lock:
            look = self._fresh_look()
            if self._rendered[0] is not look:
                self._rendered = look, _of_volumes(look)
            return generate_latest(self) + self._rendered[1]

    def collect(self) -> Iterator[Metric]:
        look = self._rendered[0]
        yield GaugeMetricFamily("timetravel_up", "1 if the target answers.", look.answered)
        if look.broken is not None:
            yield GaugeMetricFamily(
                "timetravel_broken",
                "Saved stores and exports that are not being served.",
                len(look.broken),
            )
        prefix, labels = "timetravel_watch_", ["destination"]
        waiting = GaugeMetricFamily(f"{prefix}waiting_messages", "Not delivered yet.", None, labels)
        delivered = CounterMetricFamily(f"{prefix}deliveries", "Messages taken.", None, labels)
        failures = CounterMetricFamily(f"{prefix}failures", "Attempts that failed.", None, labels)
        for outbox in self._outboxes:
            name = [outbox.destination.name]
            waiting.add_metric(name, len(outbox.waiting))
            delivered.add_metric(name, outbox.delivered)
            failures.add_metric(name, outbox.failures)
        yield from (waiting, delivered, failures)

    def _fresh_look(self) -> Look:
        look = self.look
        is_stale = time.monotonic() - look.taken > self._interval + _PATIENCE_SEC
        return Look(answered=False) if is_stale else look


def _of_volumes(look: Look) -> bytes:
    # Only bdev_get_bdevs lists the views, and it holds up the target when there are many volumes.
    summaries = [
        stores.summarize(store.volumes, alerts.by_volume(store.alerts, store.volumes), views={})
        for store in look.stores
    ]
    samples = [
        sample
        for store in summaries
        for volume in store["volumes"]
        if not is_temporary(volume["name"])
        for sample in samples_of(store, volume)
    ]
    return "".join(f"{line}\n" for line in exposition(samples)).encode()


def serve(metrics: Metrics, host: str, port: int) -> str:
    """Starts a thread, and returns the URL."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(HTTPStatus.NOT_FOUND, explain="There is only /metrics")
                return
            page = metrics.page()
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, *_: object, **__: object) -> None:
            """The log is for alerts."""

    # Not http.server's own, which looks its name up in the DNS as it starts.
    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    shown = f"[{host}]" if ":" in host else host
    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise Failure(
            f"cannot serve /metrics on {shown}:{port}: {error.strerror}. "
            "Give another address with --listen, or --listen off"
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{shown}:{server.server_address[1]}/metrics"
