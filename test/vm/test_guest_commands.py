# SPDX-License-Identifier: BSD-3-Clause
"""A Linux guest runs the examples of docs/guest.md with the real nvme-cli."""

import hashlib
import re
from pathlib import Path

from harness.bases import FileBase
from harness.guest import Guest
from harness.guest_kernel import GuestKernel
from harness.lab import ROOT, Lab
from harness.volume import Volume

PAGE = (ROOT / "docs/guest.md").read_text()
LIST, SAVE, ROLL_BACK, MOVE = re.findall(r"```sh\n(?!scripts/)(.*?)```", PAGE, re.DOTALL)


def test_the_examples_work_only_where_they_are_allowed(
    lab: Lab, kernel: GuestKernel, tmp_path: Path
) -> None:
    volume = Volume(lab, FileBase(lab), guest_access="rollback")
    volume.write(8, 1)
    first = volume.mark()
    assert first.seq == 1
    volume.write(8, 2)
    # The setting is the store's, so the disk that refuses needs another.
    volume.target.call("bdev_malloc_create", name="base1", block_size=4096, num_blocks=65536)
    volume.target.call("bdev_wait_for_examine")
    volume.target.call("bdev_tt_create", name="closed", base_bdev_name="base1")

    refusal = LIST.replace("nvme0n1", "nvme1n1").partition(">reply")[0]
    steps = [LIST, SAVE + "md5sum page", ROLL_BACK, MOVE, refusal + "|| echo failed"]
    script = "cd /tmp\n" + "\necho =====\n".join(steps)
    guest = Guest(kernel, tmp_path, programs=["nvme", "perl"])
    output = guest.run(script, volume.export, volume.target.export("closed"))
    listed, saved, rolled_back, _, refused = output.split("=====")

    rows = [line.split() for line in listed.splitlines() if re.fullmatch(r"[\d\s]+", line)]
    assert [[*row[:3], row[4]] for row in rows] == [["8", "1", "1", "0"], ["8", "2", "2", "0"]]
    page = first.data[volume.span(8, 1)]
    assert hashlib.md5(page).hexdigest() in saved
    assert rolled_back.split()[-2:] == ["2", "2"]
    assert "Access Denied" in refused
    assert refused.split()[-1] == "failed"
    volume.model[volume.span(8, 2)] = bytes(2 * volume.block_size)
    volume.model[volume.span(100, 1)] = page
    volume.check(first)
