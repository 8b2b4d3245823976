# SPDX-License-Identifier: BSD-3-Clause
"""`make demo`: loses files to a stand-in for ransomware and gets them back, checking every byte.

It goes through scripts/rpc.py and scripts/timekits and shows each command, so that they can be
typed again.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from demo_guest import DISK_SIZE, HOME, DemoGuest, hashes
from file_target import BASE, BLOCK_SIZE, VOLUME, file_target
from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.quantities import MIB
from spdk_timetravel.target import Target

IMAGE_SIZE = 512 * MIB
ALERT_WAIT_SEC = 20


def step(title: str) -> None:
    print(f"\n{title}", flush=True)


def say(text: str) -> None:
    for line in text.splitlines():
        print(f"   {line}".rstrip(), flush=True)


def check(holds: bool, claim: str) -> None:
    if not holds:
        sys.exit(f"MISMATCH: it is not true that {claim}.")
    say(f"Checked: {claim}.")


def run(target: Target, script: str, *words: str) -> str:
    say(f"$ scripts/{script} {shlex.join(words)}")
    path = Path(__file__).with_name(script)
    command = [sys.executable, str(path), "-s", str(target.socket_path), *words]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stdout}The command failed. The target's log is {target.log_path}.")
    return result.stdout


def rpc(target: Target, *words: str) -> str:
    return run(target, "rpc.py", *words)


def timekits(target: Target, *words: str) -> None:
    say(run(target, "timekits", *words))


@contextmanager
def connected(target: Target, bdev: str) -> Iterator[NvmeHost]:
    with target.export(bdev).connect() as disk:
        yield disk
    target.unexport(bdev)


def read_all(target: Target, bdev: str) -> bytes:
    with connected(target, bdev) as disk:
        return disk.read(0, disk.blocks)


def read_view(target: Target, name: str, at: str) -> bytes:
    rpc(target, "bdev_tt_view", name, "--source", VOLUME, "--at", at)
    data = read_all(target, name)
    rpc(target, "bdev_tt_delete", name)
    return data


def wait_for_alert(target: Target) -> str:
    """Returns its clean point."""
    deadline = time.monotonic() + ALERT_WAIT_SEC
    while not target.entries("tt_get_alerts", name=VOLUME):
        if time.monotonic() > deadline:
            sys.exit(f"No alert came in {ALERT_WAIT_SEC} s. The target's log is {target.log_path}.")
        time.sleep(0.1)
    alert = json.loads(rpc(target, "tt_get_alerts", VOLUME))["entries"][0]
    clean = f"seq:{alert['clean']['seq']}"
    say(f"{alert['kind']}: {alert['reason']}.")
    say(f"Its clean point is {clean}, kept as the snapshot {alert['snapshot']}.")
    return clean


def show_changed_blocks(target: Target, since: str, before: bytes, after: bytes) -> None:
    entries = json.loads(rpc(target, "tt_time_query", VOLUME, "--since", since))["entries"]
    say(f"{json.dumps(entries[0])}\n...")
    listed = {lba for e in entries for lba in range(e["lba"], e["lba"] + e["count"])}
    damaged = {
        at // BLOCK_SIZE
        for at in range(0, DISK_SIZE, BLOCK_SIZE)
        if before[at : at + BLOCK_SIZE] != after[at : at + BLOCK_SIZE]
    }
    check(listed == damaged, f"{len(entries)} changes cover just the {len(damaged)} damaged blocks")


def demo(target: Target, work: Path) -> None:
    guest = DemoGuest(work)
    step("1. Create a time-travel volume on a file.")
    rpc(target, "bdev_tt_create", VOLUME, "-b", BASE, "--size-mib", f"{DISK_SIZE // MIB}MiB")

    step("2. Write files on ext4 to it, over NVMe/TCP. No snapshot is taken.")
    with connected(target, VOLUME) as disk:
        originals = guest.install(disk)
    timekits(target, "ls", VOLUME, HOME)
    healthy = guest.disk_bytes()

    step("3. A stand-in for ransomware reads the files and destroys them, on this volume only.")
    with connected(target, VOLUME) as disk:
        guest.attack(disk)
    timekits(target, "cat", VOLUME, f"{HOME}/READ_ME.txt")
    undo = f"seq:{target.call('bdev_tt_get_stats', name=VOLUME)['newest']['seq']}"

    step("4. The target has noticed.")
    clean = wait_for_alert(target)

    step("5. See when it began.")
    timekits(target, "timeline", VOLUME)

    step("6. Ask what changed: blocks, and files.")
    wreck = read_all(target, VOLUME)
    show_changed_blocks(target, clean, healthy, wreck)
    timekits(target, "changes", VOLUME, "--since", clean)

    step("7. Open the past as a read-only disk, beside the present.")
    check(read_view(target, "before", clean) == healthy, "the view has every byte of the old disk")

    step("8. Copy the files out of the past, with no mount.")
    timekits(target, "restore", VOLUME, HOME, "--at", clean, "-o", str(work / "rescued"))
    rescued = hashes(work / "rescued" / Path(HOME).name)
    check(rescued == originals, f"all {len(originals)} copies have their original SHA-256")

    step("9. Roll the whole volume back.")
    timekits(target, "recover", VOLUME, "--yes")
    recovered = read_all(target, VOLUME)
    check(recovered == healthy, "the volume has every byte of the old disk")
    check(guest.hashes_on(recovered) == originals, "e2fsck passes it, and every SHA-256 matches")

    step("10. The wreck is history too, and can still be examined.")
    check(read_view(target, "evidence", undo) == wreck, "the view has every byte of the wreck")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="tt_tgt")
    parser.add_argument("folder", type=Path, help="where the store and the log go")
    args = parser.parse_args()

    with (
        file_target(args.binary, args.folder / "store.img", IMAGE_SIZE, keep=False) as target,
        tempfile.TemporaryDirectory(prefix="files.", dir=args.folder) as work,
    ):
        demo(target, Path(work))
    print("\nThe demo passed: every byte came back. For a volume of your own: make run")


if __name__ == "__main__":
    main()
