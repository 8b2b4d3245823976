# SPDX-License-Identifier: BSD-3-Clause
"""The course of a soak: fill the store, kill it often, let it live long, kill it often again."""

import os
import subprocess
import time
from collections import Counter
from contextlib import closing
from random import Random

from harness.bases import FileBase
from harness.checks import wait_until
from harness.lab import MIB, Lab, binary
from soak import actions, ballast
from soak.killer import killed_after
from soak.life import KEY, STORE, Life
from soak.memory import Series
from soak.model import Model, Volume

# If every volume and snapshot were unlike all the others, they would fill 60% of the store.
VOLUME_MIB = 16
BLOCK_SIZES = {STORE: 4096, "tt1": 512}
BASE_MIB = 320
INDEX_TO_CACHE = 5
POLICY = {
    # Over half of it cannot be evicted.
    "max_memory_mib": 16,
    "min_retention_sec": 0,
    "guard_retention_sec": 2,
    # So that it cleans rather than gives up history.
    "gc_overhead_pct": 1000,
    "sanitize": "polling",
    "sanitize_deadline_sec": 5,
    "history_key": KEY,
}
LONG_LIFE_SHARE = 0.3
FILLING_TIMEOUT_SEC = 600
KILLS_PER_TT_CHECK = 10
MUST_HAPPEN = [
    *("writes acknowledged", "reads checked", "changes unanswered at a kill"),
    *("snapshots checked", "snapshots deleted", "clones deleted", "points in the window checked"),
    *("bytes packed", "bytes moved by cleaning", "pages scrubbed", "checkpoints"),
    "versions encrypted",
    *("pages of the ballast checked", "bytes of the index read", "bytes of the index written"),
]


class Soak:
    def __init__(self, lab: Lab, seed: int) -> None:
        self.counts: Counter = Counter()
        self.after_restarts = Series("after a restart")
        self.in_long_life = Series("in the long life")
        self._lab, self.base = lab, FileBase(lab, size_mib=BASE_MIB)
        self._model, self._random = Model(), Random(seed)
        self._deck: list = []
        self._key = lab.folder / f"{KEY}.key"
        self._key.touch(0o600)
        self._key.write_bytes(os.urandom(32))
        call = {"keyring_file_add_key": {"name": KEY, "path": str(self._key)}}
        self._args = lab.config(keyring=call)
        self._start = time.monotonic()

    def run(self, seconds: float, kills: int) -> None:
        end = self._start + seconds
        self._fill()
        long_life = seconds * LONG_LIFE_SHARE
        self._live_briefly(kills // 2, (end - time.monotonic() - long_life) / 2)
        self._live_long(long_life)
        self._live_briefly(kills - kills // 2, end - time.monotonic())
        self._empty()

    def check_figures(self) -> None:
        for what in MUST_HAPPEN:
            assert self.counts[what] > 0, f"there were no {what}: run for longer"
        commands = [self.counts[f"commands on reactor {reactor}"] for reactor in range(2)]
        assert min(commands) > sum(commands) / 4, "the load did not reach both reactors"
        self.after_restarts.check()
        self.in_long_life.check()

    def _say(self, text: str) -> None:
        print(f"{time.monotonic() - self._start:5.0f} s: {text}", flush=True)

    def _fill(self) -> None:
        """Until space is short and the window moves, so that memory has reached its level."""
        target = self._lab.start(reactors=2, args=self._args)
        self.base.attach(target)
        for name, block_size in BLOCK_SIZES.items():
            shape = {"name": name, "size_mib": VOLUME_MIB, "block_size": block_size}
            if name == STORE:
                target.call("bdev_tt_create", base_bdev_name=self.base.name, **shape, **POLICY)
            else:
                target.call("bdev_tt_add_volume", store=STORE, **shape)
            self._model.volumes[name] = Volume(name, block_size, bytearray(VOLUME_MIB * MIB))
        ballast.create(target, STORE)
        self._say("the ballast is in place")
        with closing(Life(target, self._model, self._random, self.counts)) as life:
            life.check_recovery()
            for action in [actions.make_snapshot] * actions.SNAPSHOTS:
                self._work(life, action)
            for action in [actions.make_clone] * actions.CLONES:
                self._work(life, action)
            while life.stats()["oldest"]["seq"] == 0:
                assert time.monotonic() < self._start + FILLING_TIMEOUT_SEC, "nothing expires"
                life.load(2)
                self._work(life)
            self._check_cache_is_small(life)
            self._kill_at_work(life, 1)
        self._say("the store is full, and history expires")

    def _check_cache_is_small(self, life: Life) -> None:
        stats = life.stats()
        index, cache = (
            stats["index_bytes"],
            stats["memory_limit_bytes"] - stats["memory_fixed_bytes"],
        )
        self._say(f"the index has {index / MIB:.1f} MiB, and its cache {cache / MIB:.1f} MiB")
        assert index >= INDEX_TO_CACHE * cache, "too much of the index fits in the cache"

    def _live_briefly(self, lives: int, seconds: float) -> None:
        end = time.monotonic() + seconds
        for left in range(lives, 0, -1):
            if self._random.random() < 0.1:
                self._kill_while_loading()
            with closing(self._restart()) as life:
                life.check_recovery()
                self.after_restarts.sample(life.target.pid, life.count_background_work())
                fair_share = max((end - time.monotonic()) / left, 0.5)
                self._kill_at_work(life, self._random.uniform(0.02, min(2, left) * fair_share))
            if self.counts["kills under load"] % KILLS_PER_TT_CHECK == 0:
                self._tt_check()
                self._say(f"{self.counts['kills under load']} kills, and tt_check is clean")

    def _live_long(self, seconds: float) -> None:
        self._say(f"a life of {seconds:.0f} s begins")
        with closing(self._restart()) as life:
            life.check_recovery()
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                self._work(life)
                self.in_long_life.sample(life.target.pid, life.stats())
            self._kill_at_work(life, 1)

    def _empty(self) -> None:
        """Checks everything once more, and that the past leaves nothing behind when it goes."""
        with closing(self._restart()) as life:
            life.check_recovery()
            life.check_mark()
            self._check_cache_is_small(life)
            life.delete_ballast()
            for name in list(self._model.snapshots):
                actions.delete_snapshot(life, name)
            for name in actions.clones(life):
                actions.delete_clone(life, name)
            actions.acknowledge_alerts(life)
            life.target.call("bdev_tt_set_policy", name=STORE, history=False, guard_retention_sec=0)

            def is_empty() -> bool:
                stats = life.count_background_work()
                return (
                    stats["versions"] == stats["written_pages"]
                    and stats["written_pages"] * 4096 <= len(BLOCK_SIZES) * VOLUME_MIB * MIB
                    and stats["space"]["history_bytes"] == 0
                    and stats["sanitizer"]["pending_pages"] == 0
                )

            wait_until(is_empty, "all history to expire and be scrubbed")
            for name in self._model.volumes:
                life.check_volume(name)
        assert life.target.stop() == 0, f"the target failed to stop: see {life.target.log_path}"
        self._tt_check()

    def _restart(self) -> Life:
        target = self._lab.start(reactors=2, args=self._args)
        self.base.attach(target)
        # It has loaded by itself. If not, this says why.
        target.call("bdev_tt_load", base_bdev_name=self.base.name)
        return Life(target, self._model, self._random, self.counts)

    def _work(self, life: Life, action=None) -> None:
        life.load(self._random.uniform(0.05, 0.6))
        life.count_background_work()
        # From a shuffled deck, so that a short run has every action too.
        self._deck = self._deck or self._random.sample(actions.ACTIONS, len(actions.ACTIONS))
        (action or self._deck.pop())(life)

    def _kill_at_work(self, life: Life, seconds: float) -> None:
        # Calls take so little of the time that an unaimed kill seldom meets one.
        at_a_call = self._random.random() < 0.3
        with killed_after(
            self._lab, life.target, seconds, lambda: not at_a_call or self._model.in_doubt
        ):
            while True:
                self._work(life)
        self.counts["kills under load"] += 1

    def _kill_while_loading(self) -> None:
        target = self._lab.start(reactors=2, args=self._args)
        with killed_after(self._lab, target, self._random.uniform(0, 0.15)):
            self.base.attach(target)
        self.counts["kills at a load"] += 1

    def _tt_check(self) -> None:
        command = [binary("tt_check"), "--key", self._key, self.base.path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        assert done.returncode == 0, f"tt_check says:\n{done.stdout}{done.stderr}"
        self.counts["clean runs of tt_check"] += 1
