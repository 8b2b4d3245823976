# SPDX-License-Identifier: BSD-3-Clause
"""Runs the benchmark, and prints the hardware and a Markdown table of medians."""

import argparse
import re
import shutil
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from bench import (
    creation,
    database,
    dedup,
    depth,
    fleet,
    ftl,
    growth,
    guarding,
    headline,
    hot_page,
    instructions,
    interrupts,
    journaling,
    keys,
    large_file,
    large_store,
    memory,
    moves,
    neighbours,
    policies,
    replication,
    scale,
    scrubbing,
    side_by_side,
    small_files,
    throughput,
    traces,
)
from bench.report import RATIO, Sample, draw, hardware, table
from harness.lab import ROOT, Lab
from spdk_timetravel.timekits.display import printable
from spdk_timetravel.timekits.errors import Failure

PARTS: dict[str, Callable[[Lab, int], Iterable[Sample]]] = {
    "file": lambda lab, rounds: headline.measure_file(lab, rounds, throughput.Bench.device),
    "steady": headline.measure_steady,
    "commits": headline.measure_commits,
    "tcp": lambda lab, rounds: headline.measure_tcp(lab, rounds, throughput.Bench.device),
    "malloc": headline.measure_malloc,
    "neighbours": neighbours.measure,
    "instructions": instructions.measure,
    "guard": throughput.measure_guard,
    "snapshots": throughput.measure_snapshots,
    "export": throughput.measure_export,
    "interrupts": interrupts.measure,
    "stores": side_by_side.measure_stores,
    "ftl": ftl.measure,
    "growth": growth.measure,
    "hot_page": hot_page.measure,
    "memory": memory.measure,
    "large": large_store.measure,
    "scale": scale.measure,
    "creation": creation.measure,
    "fleet": fleet.measure,
    "depth": depth.measure,
    "dedup": dedup.measure,
    "moves": moves.measure,
    "scrubbing": scrubbing.measure,
    "keys": keys.measure,
    "small_files": small_files.measure,
    "large_file": large_file.measure,
    "streams": replication.measure_streams,
    "following": replication.measure_following,
    # Last, since they leave the network.
    "database": database.measure,
    "journaling": journaling.measure,
}
HEADLINE = ["file", "steady", "commits", "tcp", "malloc", "neighbours"]
SETS = {"all": list(PARTS), "headline": HEADLINE, "throughput": ["file"]}
# These replay a folder of traces.
REPLAYS = {
    "traces": (traces.measure, "with history and without"),
    "policies": (policies.measure, "under each of the sanitizer's policies"),
    "guarding": (guarding.measure, "with the guard at 2 and 20 days, and without"),
}


def trace_folder(text: str) -> Path:
    folder = ROOT / Path(text).expanduser()
    if not (folder.is_dir() and any(folder.iterdir())):
        raise argparse.ArgumentTypeError(f"{folder} is not a folder with traces in it")
    return folder


def program_folder(text: str) -> Path:
    folder = ROOT / Path(text).expanduser()
    if not shutil.which(folder / "bdevperf"):
        raise argparse.ArgumentTypeError(f"{folder} has no bdevperf. Name a build's folder bin")
    return folder


def large_size(text: str) -> large_store.Size:
    match = re.fullmatch(r"([1-9][0-9]*):([1-9][0-9]*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, such as 256:256")
    return large_store.Size(int(match[1]), int(match[2]))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench BENCH_ARGS=", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        help=f"all, or any of {', '.join(PARTS)}. "
        f"The default is headline, which is {', '.join(HEADLINE)}",
    )
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument(
        "--folder", type=Path, required=True, help="where the bases and the logs go"
    )
    parser.add_argument(
        "--device",
        type=Path,
        help="a spare block device of 8 GiB or more, in place of the files of the parts file, "
        "tcp, guard, snapshots and export. ITS DATA IS DESTROYED, so its first MiB must be blank",
    )
    parser.add_argument(
        "--against",
        type=program_folder,
        metavar="FOLDER",
        help="have the build whose programs are in it take turns too, in the headline's parts "
        "and in instructions",
    )
    parser.add_argument(
        "--minimal",
        action="store_true",
        help="have the minimal device take turns too, in the parts file, commits and malloc. "
        "It has checksums and no history, and so shows the most that a volume could reach",
    )
    parser.add_argument(
        "--large",
        type=large_size,
        action="append",
        metavar="GIB:MIB",
        help="for the part large: the size of the volume, from 4 to 2048, and max_memory_mib. "
        "It may be repeated",
    )
    for name, (_, how) in REPLAYS.items():
        parser.add_argument(
            f"--{name}",
            type=trace_folder,
            metavar="FOLDER",
            help=f"replay each trace in it {how}, and run only the parts that are named",
        )
    args = parser.parse_args()
    args.parts = [part for name in args.parts for part in SETS.get(name, [name])]
    for part in args.parts:
        if part not in PARTS:
            parser.error(f"{part!r} is not one of {', '.join(PARTS)}")
    if args.device and (problem := throughput.unfit(args.device)):
        parser.error(f"--device {args.device} {problem}")
    if args.device and args.minimal:
        parser.error("--minimal needs a base of its own, so it cannot go with --device")
    if args.rounds < 1:
        parser.error(f"--rounds {args.rounds} is not 1 or more")
    return args


def measure(
    part: str, sampler: Callable[[Lab, int], Iterable[Sample]], folder: Path, rounds: int
) -> list[Sample]:
    print(f"Measuring {part}...", end="", file=sys.stderr, flush=True)
    started = time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with Lab(folder, polls=True) as lab:
        samples = list(sampler(lab, rounds))
    print(f" {time.monotonic() - started:.0f} s", file=sys.stderr)
    return samples


def main() -> None:
    args = parse_arguments()
    folders = {name: folder for name in REPLAYS if (folder := getattr(args, name))}
    for name, folder in folders.items():
        try:
            print(REPLAYS[name][0](folder, args.folder / f"bench-{name}"), flush=True)
        except Failure as failure:
            sys.exit(printable(str(failure)))
    if args.large:
        PARTS["large"] = partial(large_store.measure, sizes=args.large)
    if args.against:
        headline.Arena.peer = args.against / "bdevperf"
    headline.Arena.with_minimal = args.minimal
    if folders and not args.parts:
        return
    samples: list[Sample] = []
    throughput.Bench.device = args.device
    failed = []
    for part in args.parts or HEADLINE:
        # A whole run is long, so a part that fails, as for lack of space, must not cost the rest.
        try:
            samples += measure(part, PARTS[part], args.folder / f"bench-{part}", args.rounds)
        except Exception:
            traceback.print_exc()
            failed.append(part)
    print(f"\n{hardware(args.folder)}\n\n{table(samples)}")
    if any(sample.unit == RATIO for sample in samples):
        draw(samples, args.folder / "bench.png")
        print(f"\nThe plot is {args.folder / 'bench.png'}")
    if failed:
        sys.exit(f"These parts failed, and are left out: {', '.join(failed)}")


if __name__ == "__main__":
    main()
