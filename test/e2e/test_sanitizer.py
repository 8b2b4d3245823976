# SPDX-License-Identifier: BSD-3-Clause
"""What has expired or been purged is not in the base's file, and the rest still reads."""

import mmap
import subprocess
import sys
import time

import pytest

from harness.bases import FileBase
from harness.checks import assert_same, refused, wait_until
from harness.lab import ROOT, Lab
from harness.volume import Volume
from spdk_timetravel.nvme_tcp import NvmeError

# No three bytes repeat, so LZF keeps a copy of it as it is.
MARKER = b"Secret:0123456789/QWERTYUIOP"
# As long as any wait may take. The simulator, on its own clock, tries short ones.
DEADLINE = 60


def has_marker(volume: Volume) -> bool:
    with volume.base.path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(MARKER) >= 0


def write_marked(volume: Volume, blocks: range) -> None:
    """Every other page is mostly zeros, and so gets packed; the rest stay raw."""
    image = bytearray(volume.model)
    for lba in blocks:
        rest = volume.random.randbytes(4096) if lba % 2 else bytes(4096)
        image[volume.span(lba, 1)] = (MARKER + rest)[:4096]
    volume.write_changes(bytes(image))


@pytest.mark.parametrize(("policy", "unit"), [("polling", 3), ("periodic", 1)])
def test_no_marker_outlasts_the_deadline(lab: Lab, policy: str, unit: int) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=16, min_retention_sec=0, gc_overhead_pct=100000)
    write_marked(volume, range(1024))
    volume.call("tt_snapshot_create", snapshot="marked")
    kept = volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="kept")
    volume.wait_for_packing()
    assert volume.stats()["delta"]["input_bytes"] > 0
    while volume.stats()["writes"]["cleaned_bytes"] == 0:
        for _ in range(200):
            volume.write(volume.random.randrange(volume.blocks - 24), 24)
    volume.call(
        "bdev_tt_set_policy",
        sanitize=policy,
        scrub_unit_pages=unit,
        sanitize_deadline_sec=3,
        max_retention_sec=1,
        background_mib_per_sec=100_000,
    )
    wait_until(lambda: volume.stats()["sanitizer"]["pending_pages"] == 0, "the backlog")
    assert has_marker(volume)

    volume.call("bdev_tt_set_policy", sanitize_deadline_sec=DEADLINE)
    volume.call("tt_snapshot_delete", snapshot="marked")
    volume.kill()
    volume.start()
    loaded = time.monotonic()

    def is_scrubbed() -> bool:
        stats = volume.stats()
        busy = stats["background_work"] or stats["sanitizer"]["pending_pages"]
        return not busy and stats["sanitizer"]["scrubbed_pages"] and not has_marker(volume)

    wait_until(is_scrubbed, "the marker to go")
    assert time.monotonic() - loaded <= DEADLINE
    volume.check(kept)
    stats = volume.stats()["sanitizer"]
    assert sum(channel["scrubbed_pages"] for channel in stats["channels"]) > 0
    assert 0 < stats["mean_uti_us"] <= stats["worst_uti_us"] <= DEADLINE * 1_000_000


def test_turning_it_on_warns_without_max_retention(volume: Volume) -> None:
    assert "max_retention_sec" in volume.call("bdev_tt_set_policy", sanitize="polling")["warning"]
    assert "warning" not in volume.call("bdev_tt_set_policy", max_retention_sec=10**6)
    with refused("sanitize", "often", "polling"):
        volume.call("bdev_tt_set_policy", sanitize="often")


def test_a_purge_erases_the_past_and_says_what_survives(volume: Volume) -> None:
    before = volume.overwrite()
    write_marked(volume, range(8, 16))
    marked = volume.mark()
    volume.call("tt_snapshot_create", snapshot="marked")
    volume.target.call("bdev_tt_clone", name="copy", source="tt0")
    volume.write(8, 8)
    volume.wait_for_quiet()
    what = {"lba": 8, "count": 8, "since": before.at}

    plan = volume.call("tt_purge", **what, dry_run=True)
    assert (plan["versions"], plan["snapshots"], plan["scrubbed"]) == (8, ["marked"], False)
    assert plan["survives"] == [
        {"name": "tt0", "lba": 8, "count": 8, "as": "live"},
        {"name": "copy", "lba": 8, "count": 8, "as": "copy"},
    ]
    volume.check(marked)
    volume.target.call("bdev_tt_delete", name="copy", destroy=True)
    assert volume.call("tt_purge", **what)["scrubbed"]
    assert not has_marker(volume)

    volume.kill()
    volume.start()
    volume.check(before)
    versions = volume.entries("tt_addr_query_all", lba=8, count=1, data=True)
    assert [("purged" in entry, "data" in entry) for entry in versions] == [
        (False, True),
        (True, False),
        (False, True),
    ]
    changes = volume.entries("tt_time_query", since=before.at, limit=3)
    assert sum(entry["count"] for entry in changes if entry.get("purged")) == 8
    with pytest.raises(NvmeError):
        volume.view("past", marked.at).read(8, 1)
    with refused("purged"):
        volume.read_at(marked.at, 8, 1)
    with refused("purged", "lba 8", "zero"):
        volume.rollback_all(marked, force=True)
    with refused("purged", "lba 8"):
        volume.target.call("bdev_tt_clone", name="copy", source="tt0", at=marked.at)

    expected = bytearray(marked.data)
    expected[volume.span(8, 8)] = bytes(8 * 4096)
    image = volume.lab.folder / "marked.raw"
    export = [sys.executable, ROOT / "scripts/timekits", "-s", volume.target.socket_path]
    export += ["export", "tt0", image, "--at", marked.at]
    assert b"--purged zero" in subprocess.run(export, capture_output=True, check=False).stderr
    subprocess.run([*export, "--purged", "zero"], check=True)
    assert_same(image.read_bytes(), expected, "the image")
    volume.call("tt_rollback_all", to=marked.at, force=True, purged="zero")
    volume.model = expected
    volume.check()
