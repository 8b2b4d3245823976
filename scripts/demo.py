# SPDX-License-Identifier: BSD-3-Clause
"""`make demo`: loses data over NVMe/TCP and gets it back, checking every byte.

It goes through scripts/rpc.py and shows each command, so that they can be typed again.
"""

import argparse
import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

from file_target import BASE, BLOCK_SIZE, VOLUME, file_target
from spdk_timetravel.quantities import MIB
from spdk_timetravel.target import LOOPBACK, Target

IMAGE_SIZE = 512 * MIB
DATA_SIZE = 8 * MIB
BLOCKS = DATA_SIZE // BLOCK_SIZE
VIEW = "before"


def step(title: str) -> None:
    print(f"\n{title}", flush=True)


def say(text: str) -> None:
    print(f"   {text}", flush=True)


def rpc(target: Target, *words: str) -> str:
    say(f"$ scripts/rpc.py {shlex.join(words)}")
    script = Path(__file__).with_name("rpc.py")
    command = [sys.executable, str(script), "-s", str(target.socket_path), *words]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout}The command failed. The target's log is {target.log_path}.")
    return result.stdout


def verify(target: Target, bdev: str, expected: bytes, meaning: str) -> None:
    with target.export(bdev).connect() as disk:
        data = disk.read(0, BLOCKS)
    target.unexport(bdev)
    if data != expected:
        first = next(i for i in range(DATA_SIZE) if data[i] != expected[i])
        sys.exit(f"MISMATCH: {bdev} should hold {meaning}, but differs at byte {first}.")
    first_line = data.partition(b"\n")[0].decode()
    say(f'Checked: {bdev} holds {meaning}. It starts "{first_line}"')


def write_ledger(target: Target) -> bytes:
    lines = (f"Invoice {n:06}: {1200 + n % 8000}.00 EUR, paid.\n" for n in range(DATA_SIZE // 32))
    ledger = "".join(lines).encode()[:DATA_SIZE]
    export = target.export(VOLUME)
    with export.connect() as disk:
        disk.write(0, ledger)
        disk.flush()
    target.unexport(VOLUME)
    say(f"Wrote {DATA_SIZE // MIB} MiB to {export.nqn} at {LOOPBACK}:{export.port}.")
    return ledger


def destroy(target: Target) -> bytes:
    """Overwrites the first half and trims the second. Returns what the volume then holds."""
    half = DATA_SIZE // 2
    note = b"Your files are encrypted. Pay us.\n"
    noise = note + random.randbytes(half - len(note))
    with target.export(VOLUME).connect() as disk:
        disk.write(0, noise)
        disk.trim(BLOCKS // 2, BLOCKS // 2)
        disk.flush()
    target.unexport(VOLUME)
    return noise + bytes(half)


def show_changes(target: Target, since: str) -> None:
    entries = json.loads(rpc(target, "tt_time_query", VOLUME, "--since", since))["entries"]
    changed = {lba for e in entries for lba in range(e["lba"], e["lba"] + e["count"])}
    if changed != set(range(BLOCKS)):
        sys.exit(f"MISMATCH: blocks 0 to {BLOCKS - 1} changed, but the query gave {entries}.")
    for line in (json.dumps(entries[0]), "...", json.dumps(entries[-1])):
        say(line)
    say(f"Checked: these {len(entries)} changes cover exactly the {BLOCKS} damaged blocks.")


def roll_back(target: Target, to: str) -> str:
    """Returns the point that undoes the rollback."""
    reply = json.loads(rpc(target, "tt_rollback_all", VOLUME, "--to", to))
    say(json.dumps(reply))
    return f"seq:{reply['undo']['seq']}"


def demo(target: Target) -> None:
    step("1. Create a time-travel volume on a file.")
    rpc(target, "bdev_tt_create", VOLUME, "-b", BASE, "--size-mib", "128MiB")

    step("2. Write a ledger to it over NVMe/TCP. No snapshot is taken.")
    ledger = write_ledger(target)
    verify(target, VOLUME, ledger, "the ledger")
    newest = json.loads(rpc(target, "bdev_tt_get_stats", VOLUME))["newest"]
    good = f"seq:{newest['seq']}"
    say(f"The volume is at {good}, {newest['time']}.")

    step("3. Destroy it: overwrite one half and trim the other.")
    wreck = destroy(target)
    verify(target, VOLUME, wreck, "the wreck")

    step("4. Ask what changed.")
    show_changes(target, good)

    step("5. Open the past as a read-only disk, beside the present.")
    rpc(target, "bdev_tt_view", VIEW, "--source", VOLUME, "--at", good)
    verify(target, VIEW, ledger, "the ledger")
    rpc(target, "bdev_tt_delete", VIEW)

    step("6. Roll the volume back.")
    undo = roll_back(target, good)
    verify(target, VOLUME, ledger, "the ledger")

    step("7. The wreck is history too, and can still be examined.")
    rpc(target, "bdev_tt_view", "evidence", "--source", VOLUME, "--at", undo)
    verify(target, "evidence", wreck, "the wreck")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="tt_tgt")
    parser.add_argument("folder", type=Path, help="where the store and the log go")
    args = parser.parse_args()

    with file_target(args.binary, args.folder / "store.img", IMAGE_SIZE, keep=False) as target:
        demo(target)
    print("\nThe demo passed: every byte came back. For a volume of your own: make run")


if __name__ == "__main__":
    main()
