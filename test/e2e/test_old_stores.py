# SPDX-License-Identifier: BSD-3-Clause
"""A store that an earlier release wrote is sound, reads as it did, and takes new writes."""

import hashlib
import json
import lzma
import os
from pathlib import Path

import pytest

from harness import programs
from harness.bases import FileBase
from harness.lab import MIB, binary

STORES = Path(__file__).parent / "stores"


def unpack(packed, path):
    with lzma.open(packed) as source, path.open("wb") as image:
        while chunk := source.read(MIB):
            if chunk == bytes(len(chunk)):
                image.seek(len(chunk), os.SEEK_CUR)
            else:
                image.write(chunk)
        image.truncate()


def has(actual, expected):
    """Later releases may add fields."""
    if isinstance(expected, dict):
        return all(has(actual[key], value) for key, value in expected.items())
    return actual == expected


@pytest.mark.parametrize("name", ["format-1"])
def test_an_old_store(lab, name):
    facts = json.loads((STORES / f"{name}.json").read_text())
    base = FileBase(lab)
    unpack(STORES / f"{name}.img.xz", base.path)
    programs.run(str(binary("tt_check")), base.path)

    target = lab.start()
    base.attach(target)
    stats = target.call("bdev_tt_get_stats", name="tt0")
    assert has(stats, facts["stats"]), stats
    assert stats["lock"]["locked"]
    with target.export("tt0").connect() as host:
        host.write(0, b"new".ljust(4096))
        assert host.read(0, 1).startswith(b"new")
    for point in facts["points"]:
        reply = target.call("tt_read", name=point["name"], at=point["at"], lba=0, count=MIB // 512)
        digest = hashlib.sha256(reply["data"].encode()).hexdigest()
        assert digest == point["sha256_of_base64"], point
    assert target.stop() == 0
    programs.run(str(binary("tt_check")), base.path)
