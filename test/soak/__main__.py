# SPDX-License-Identifier: BSD-3-Clause
"""Runs the soak test, and prints its counts and figures."""

import argparse
import math
import random
import shutil
import sys
import tempfile
from pathlib import Path

from harness.lab import MIB, Lab
from soak.run import Soak

KILLS_PER_MINUTE = 6


def minutes(text: str) -> float:
    if not 1 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a number of minutes from 1 up")
    return float(text)


def summarize(soak: Soak) -> None:
    for what, count in sorted(soak.counts.items()):
        shown = count // MIB if what.startswith("bytes") else count
        print(f"{shown:12,} {what.replace('bytes', 'MiB')}")
    print(*soak.after_restarts.report(), *soak.in_long_life.report(), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="where the store and logs go")
    parser.add_argument("--minutes", type=minutes, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    args = parser.parse_args()
    if not __debug__:
        sys.exit("The soak test checks with assertions. Unset PYTHONOPTIMIZE.")

    folder = Path(tempfile.mkdtemp(prefix="soak.", dir=args.folder))
    print(f"Soaking for {args.minutes:g} min with SOAK_SEED={args.seed}, in {folder}", flush=True)
    try:
        with Lab(folder, polls=True) as lab:
            soak = Soak(lab, args.seed)
            # The lab removes its own name for the store.
            (folder / "store.img").hardlink_to(soak.base.path)
            soak.run(args.minutes * 60, math.ceil(args.minutes * KILLS_PER_MINUTE))
        summarize(soak)
        soak.check_figures()
    except BaseException as error:
        error.add_note(f"The soak test failed. Its store and logs are in {folder}.")
        raise
    shutil.rmtree(folder)
    print("The soak test passed: nothing acknowledged is lost, memory is flat, tt_check is clean.")


if __name__ == "__main__":
    main()
