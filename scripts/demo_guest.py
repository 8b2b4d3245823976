# SPDX-License-Identifier: BSD-3-Clause
"""The guest of `make demo`: files on ext4, and a harmless stand-in for ransomware.

Mounting needs root, so e2fsprogs edit a private image of the file system, and its blocks go to the
volume over NVMe/TCP. The stand-in knows only that image's block numbers, and opens no other file.
"""

import hashlib
import os
import random
import subprocess
import sys
from pathlib import Path

from file_target import BLOCK_SIZE
from spdk_timetravel.nvme_tcp import NvmeHost
from spdk_timetravel.quantities import MIB

HOME = "/home/ana"
DISK_SIZE = 64 * MIB

_LEDGERS = [f"ledger-{year}.csv" for year in range(2019, 2025)]
_LEDGER_LINES = 50_000


class DemoGuest:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._image = folder / "ext4.img"

    def install(self, disk: NvmeHost) -> dict[str, str]:
        """Returns the hashes of the files in HOME."""
        home = self._folder / f"tree{HOME}"
        home.mkdir(parents=True)
        for name in _LEDGERS:
            lines = (f"{name},{n:06},{1200 + n % 8000}.00 EUR,paid\n" for n in range(_LEDGER_LINES))
            (home / name).write_text("".join(lines))
        options = ("-q", "-t", "ext4", "-b", str(BLOCK_SIZE), "-d", "tree")
        self._image.touch()
        self._run("mke2fs", *options, self._image.name, f"{DISK_SIZE // MIB}M")
        self._write_changes(disk, bytes(DISK_SIZE))
        return hashes(home)

    def disk_bytes(self) -> bytes:
        """What install() has written."""
        return self._image.read_bytes()

    def attack(self, disk: NvmeHost) -> None:
        """Reads each file, overwrites it with noise and renames it. Then it trims the last one."""
        for name in _LEDGERS:
            blocks = [int(word) for word in self._debugfs(f"blocks {HOME}/{name}").split()]
            for lba, count in _runs(blocks):
                disk.write(lba, random.randbytes(len(disk.read(lba, count))))
        for lba, count in _runs(blocks):
            disk.trim(lba, count)

        before = self._image.read_bytes()
        (self._folder / "note").write_text("Your files are encrypted. This is only a demo.\n")
        self._debugfs(f"write note {HOME}/READ_ME.txt")
        self._debugfs(f"rm {HOME}/{_LEDGERS[-1]}")
        for name in _LEDGERS[:-1]:
            self._debugfs(f"link {HOME}/{name} {HOME}/{name}.locked")
            self._debugfs(f"unlink {HOME}/{name}")
        self._write_changes(disk, before)

    def hashes_on(self, data: bytes) -> dict[str, str]:
        """Of the files in HOME on a disk with these bytes, as e2fsprogs read them."""
        self._image.write_bytes(data)
        self._run("e2fsck", "-f", "-n", self._image.name)
        (self._folder / "found").mkdir()
        self._debugfs(f"rdump {HOME} found")
        return hashes(self._folder / "found" / Path(HOME).name)

    def _write_changes(self, disk: NvmeHost, before: bytes) -> None:
        after = self._image.read_bytes()
        spans = [slice(at, at + BLOCK_SIZE) for at in range(0, DISK_SIZE, BLOCK_SIZE)]
        changed = [lba for lba, span in enumerate(spans) if before[span] != after[span]]
        for lba, count in _runs(changed):
            disk.write(lba, after[lba * BLOCK_SIZE : (lba + count) * BLOCK_SIZE])
        disk.flush()

    def _debugfs(self, request: str) -> str:
        return self._run("debugfs", "-w", "-R", request, self._image.name)

    def _run(self, *command: str) -> str:
        # An ordinary user's PATH lacks the sbin folders.
        env = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
        done = subprocess.run(
            command, cwd=self._folder, env=env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def hashes(folder: Path) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.iterdir()}


def _runs(blocks: list[int]) -> list[tuple[int, int]]:
    """Neighbours together, as the first and their count."""
    runs: list[tuple[int, int]] = []
    for block in blocks:
        if runs and sum(runs[-1]) == block:
            runs[-1] = runs[-1][0], runs[-1][1] + 1
        else:
            runs.append((block, 1))
    return runs
