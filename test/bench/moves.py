# SPDX-License-Identifier: BSD-3-Clause
"""One-page range moves a second, over pipelined calls."""

import json
import random
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

from bench.report import Sample
from bench.rig import PAGE, VOLUME, create_filled, preallocated_base
from harness.lab import MIB, Lab
from spdk_timetravel.target import Target

VOLUME_MIB = 64
BASE_MIB = 1024
RUN_SECONDS = 2
RANGES_PER_CALL = 120
# SPDK reads at most 32 KiB from a connection every 4 ms, so one alone would be the limit.
CONNECTIONS = 4
CALLS_IN_FLIGHT = 16


def there_and_back(pages: list[int]) -> list[bytes]:
    """Requests that move half of the pages onto the others, and then back."""
    pairs = list(zip(pages[::2], pages[1::2], strict=True))
    calls = len(pairs) // RANGES_PER_CALL
    requests = []
    for moves in (pairs, [(dst, src) for src, dst in pairs]):
        for call in range(calls):
            batch = moves[call * RANGES_PER_CALL : (call + 1) * RANGES_PER_CALL]
            ranges = [{"src_lba": src, "dst_lba": dst, "count": 1} for src, dst in batch]
            params = {"name": VOLUME, "ranges": ranges}
            request = {"jsonrpc": "2.0", "id": 1, "method": "tt_range_move", "params": params}
            requests.append(json.dumps(request, separators=(",", ":")).encode())
    return requests


def pipeline(target: Target, requests: Iterator[bytes], deadline: float) -> int:
    """Keeps calls in flight on one connection, and returns how many were made."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(str(target.socket_path))
        sent = answered = 0
        while (more := time.perf_counter() < deadline) or answered < sent:
            if more and sent - answered < CALLS_IN_FLIGHT:
                connection.sendall(next(requests))
                sent += 1
            else:
                reply = json.loads(replies.readline())
                assert "result" in reply, reply
                answered += 1
        return answered


def measure(lab: Lab, rounds: int) -> Iterator[Sample]:
    base = preallocated_base(lab, "base", BASE_MIB)
    create_filled(lab, base, VOLUME, VOLUME_MIB, min_retention_sec=0)
    target = lab.start()
    base.attach(target)
    # Scattered, and apart for each connection, so that every move has data to move.
    pages = list(range(VOLUME_MIB * MIB // PAGE))
    random.Random(1).shuffle(pages)
    streams = [cycle(there_and_back(pages[i::CONNECTIONS])) for i in range(CONNECTIONS)]

    for _ in range(rounds):
        started = time.perf_counter()
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            runs = [pool.submit(pipeline, target, s, started + RUN_SECONDS) for s in streams]
        moves = sum(run.result() for run in runs) * RANGES_PER_CALL
        figure = f"One-page moves, {RANGES_PER_CALL} to a call, {CONNECTIONS} connections"
        rate = moves / (time.perf_counter() - started)
        yield Sample(figure, rate, "a second", "100,000 or more")
