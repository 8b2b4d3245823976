# SPDX-License-Identifier: BSD-3-Clause
"""The headline table: a volume against the better of its raw base and lvol, turn by turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench import contest, jobs, stacks
from bench.contest import Rival
from bench.jobs import Job, Result
from bench.report import RATIO, Sample
from bench.rig import PAGE, VOLUME, add_malloc, stats
from bench.stacks import Disks, Stack
from harness.lab import MIB, Lab, binary
from spdk_timetravel.target import Target

TURNS_IN_A_ROUND = 3
# Room for a second of writes at least, and yet small enough for a host's cache.
FILE_MIB = 5120
MALLOC_MIB = 4096
SECTOR = 512
LVOL_SPARE_MIB = 512

# Gives a target a base of so many MiB, which is the named rival's own. Returns its name.
Attach = Callable[[Target, int, str, ExitStack], str]


@dataclass(frozen=True)
class Entry:
    """A stack, the size of its base, and the ratio that it should reach."""

    stack: Stack
    base_mib: int
    target: str = ""


class Arena:
    # Another build's bdevperf, whose volumes run beside ours.
    peer: Path | None = None
    # Whether the minimal device takes turns too, wherever it bounds a volume's speed.
    with_minimal = False

    def __init__(self, lab: Lab, rounds: int, device: Path | None = None) -> None:
        self.lab = lab
        self.turns = TURNS_IN_A_ROUND * rounds
        self.disks = Disks(lab, device)
        self._has_one_base = device is not None

    def file(self, target: Target, mib: int, owner: str, _: ExitStack) -> str:
        return self.disks.attach(target, mib, owner)

    def malloc(self, target: Target, mib: int, owner: str, _: ExitStack) -> str:
        add_malloc(target, "disk", mib)
        # Without hugepages, a malloc bdev gets its memory when that is first written.
        self.disks.fill(target, "disk", mib)
        return "disk"

    def tcp(self, target: Target, mib: int, owner: str, running: ExitStack) -> str:
        """The second target sleeps while its rival is paused."""
        far = running.enter_context(jobs.as_another_host(self.lab.start(args=["--interrupt-mode"])))
        stacks.attach_export(target, far.export(self.disks.attach(far, mib, owner)))
        return stacks.REMOTE

    @contextmanager
    def built(
        self, attach: Attach, job: Job, entry: Entry, program: Path | None = None
    ) -> Iterator[Target]:
        names = {self.file: self.disks.base_name, self.malloc: "disk", self.tcp: stacks.REMOTE}
        bdev = entry.stack.bdev or names[attach]
        memory_mib = 1024 + (entry.base_mib if attach == self.malloc else 1024)
        owner = "peer" if program else entry.stack.title
        if entry.stack is stacks.MINIMAL:
            program = binary("minimal_bdevperf")
        with (
            ExitStack() as running,
            jobs.start_bdevperf(self.lab, bdev, job, program, memory_mib) as bdevperf,
        ):
            entry.stack.build(
                self.disks, bdevperf, attach(bdevperf, entry.base_mib, owner, running)
            )
            if entry.stack is stacks.STEADY:
                stacks.write_until_steady(bdevperf)
            yield bdevperf

    def rival(self, attach: Attach, job: Job, entry: Entry, program: Path | None = None) -> Rival:
        def is_spent(target: Target) -> bool:
            if entry.stack.bdev != VOLUME or entry.stack is stacks.STEADY:
                return self._has_one_base
            writes = stats(target)["writes"]
            assert writes["cleaned_bytes"] == 0, "the base is too small"
            turn = rival.results[-1].iops * job.size * ("write" in job.workload)
            is_large = entry.base_mib == MALLOC_MIB and attach == self.malloc
            return (
                self._has_one_base
                or is_large
                or writes["base_bytes"] + 2 * turn > 0.8 * entry.base_mib * MIB
            )

        title = f"{entry.stack.title} of the other build" if program else entry.stack.title
        rival = Rival(title, partial(self.built, attach, job, entry, program), is_spent=is_spent)
        return rival

    def compare(
        self, title: str, attach: Attach, job: Job, entries: Sequence[Entry], volume_mib: int
    ) -> Iterator[Sample]:
        """The plain devices are as large as the volume, so that all are given the same requests."""
        plain = (
            Entry(stacks.raw(volume_mib), volume_mib),
            Entry(stacks.lvol(volume_mib), volume_mib + LVOL_SPARE_MIB),
        )
        can_merge = job == jobs.WRITE and attach == self.file
        if self.with_minimal and not can_merge and attach != self.tcp:
            entries = [*entries, Entry(stacks.MINIMAL, stacks.MINIMAL_MIB)]
        self.disks.warm.clear()
        baselines = [self.rival(attach, job, entry) for entry in plain]
        ours = [self.rival(attach, job, entry) for entry in entries]
        peers = [self.rival(attach, job, entries[0], self.peer)] if self.peer else []
        best = contest.hold(baselines, ours + peers, self.turns)
        yield from (Sample(f"{title}: {best.title}", each.iops, "IOPS") for each in best.results)
        for rival, target in zip(ours + peers, [*(e.target for e in entries), ""], strict=False):
            figure = f"{title}: {rival.title}"
            yield from (Sample(figure, ratio, RATIO, target) for ratio in rival.ratios(best))
        if entries[0].stack is stacks.STEADY:
            for ratio in ours[0].ratios(best, "p99_us"):
                yield Sample(f"{title}: volume's p99", ratio, "x", "at most 2")


def measure_file(lab: Lab, rounds: int, device: Path | None = None) -> Iterator[Sample]:
    arena = Arena(lab, rounds, device)
    volume = partial(Entry, stacks.TIMETRAVEL, FILE_MIB)
    read = partial(Entry, stacks.TIMETRAVEL, stacks.READ_MIB)
    view = Entry(stacks.VIEW, stacks.READ_MIB, "0.9")
    thinly_cached = Entry(stacks.THINLY_CACHED, stacks.READ_MIB, "0.5")
    for title, job, entries in (
        ("random write", jobs.WRITE, [volume("2.0")]),
        ("random read", jobs.READ, [read("0.97"), view, thinly_cached]),
        ("random write at depth 1", jobs.LONE_WRITE, [volume("0.85")]),
        ("128 KiB sequential write", jobs.STREAM_WRITE, [volume("0.95")]),
        ("128 KiB sequential read", jobs.STREAM_READ, [read("0.95")]),
    ):
        yield from arena.compare(f"File, {title}", arena.file, job, entries, stacks.VOLUME_MIB)


def measure_steady(lab: Lab, rounds: int) -> Iterator[Sample]:
    """Never on a spare device, since it could not keep its store between turns."""
    arena, title = Arena(lab, rounds), "File, random write in steady state"
    steady = Entry(stacks.STEADY, stacks.STEADY_MIB, "1.2")
    yield from arena.compare(title, arena.file, jobs.WRITE, [steady], stacks.LARGE_VOLUME_MIB)


def measure_tcp(lab: Lab, rounds: int, device: Path | None = None) -> Iterator[Sample]:
    arena, title = Arena(lab, rounds, device), "NVMe/TCP base, random read"
    volume = Entry(stacks.TIMETRAVEL, stacks.READ_MIB, "0.97")
    yield from arena.compare(title, arena.tcp, jobs.READ, [volume], stacks.VOLUME_MIB)


def measure_malloc(lab: Lab, rounds: int) -> Iterator[Sample]:
    arena = Arena(lab, rounds)
    read = Entry(stacks.TIMETRAVEL, stacks.TIGHT_MIB, "0.85")
    written = Entry(stacks.TIMETRAVEL, MALLOC_MIB, "0.8")
    for title, job, entry in (("read", jobs.READ, read), ("write", jobs.WRITE, written)):
        # Each turn of writes needs a new base, which takes ten seconds.
        arena.turns -= rounds * (entry is written)
        yield from arena.compare(
            f"malloc, random {title}", arena.malloc, job, [entry], stacks.VOLUME_MIB
        )
    one, two = (
        arena.rival(arena.malloc, replace(jobs.WRITE, reactors=count), written) for count in (1, 2)
    )
    contest.hold([one], [two], rounds)
    for ratio in two.ratios(one):
        yield Sample("malloc, one volume's writes: 2 reactors / 1", ratio, "x", "1.5")


def measure_commits(lab: Lab, rounds: int) -> Iterator[Sample]:
    """Against the raw base alone, since lvol does not flush."""
    disks, title = Disks(lab, None), "File, a write and a flush at depth 1"

    @contextmanager
    def built(stack: Stack) -> Iterator[Target]:
        with jobs.pinned(lab.start("tt_commits")) as target:
            stack.build(disks, target, disks.attach(target, stacks.READ_MIB, stack.title))
            yield target

    def commit(target: Target, name: str = VOLUME, block_size: int = PAGE) -> Result:
        blocks = stacks.VOLUME_MIB * MIB // block_size
        return Result(target.call("bench_commits", name=name, blocks=blocks), p99_us=0)

    raw = Rival("raw", partial(built, stacks.RAW), partial(commit, name="disk"))
    volume = Rival("volume", partial(built, stacks.TIMETRAVEL), commit)
    minimal = Rival(
        stacks.MINIMAL.title, partial(built, stacks.MINIMAL), partial(commit, name="minimal")
    )
    rivals = [volume, minimal] if Arena.with_minimal else [volume]
    contest.hold([raw], rivals, TURNS_IN_A_ROUND * rounds)
    yield from (Sample(f"{title}: raw", each.iops, "IOPS") for each in raw.results)
    for rival, goal in zip(rivals, ("0.9", ""), strict=False):
        figure = f"{title}: {rival.title}"
        yield from (Sample(figure, ratio, RATIO, goal) for ratio in rival.ratios(raw))
    for size, goal in ((PAGE, ""), (SECTOR, "at most 9")):
        with built(stacks.volume(block_size=size)) as target:
            before = stats(target)["writes"]
            commit(target, block_size=size)
            after = stats(target)["writes"]
        base, host = (after[key] - before[key] for key in ("base_bytes", "host_bytes"))
        yield Sample(f"{title}: bytes written for each of {size}", base / host, "x", goal)
