# SPDX-License-Identifier: BSD-3-Clause
"""The guest itself, on a plain bdev, since the other tests trust what it reports."""

import pytest

from harness.bases import FileBase
from harness.guest import Guest
from harness.lab import Lab
from harness.programs import run


def test_a_script_reaches_its_disk_and_stops_at_its_first_failure(lab: Lab, guest: Guest) -> None:
    target, base = lab.start(), FileBase(lab, size_mib=1)
    base.attach(target)
    script = """
        echo hello | dd of=/dev/nvme0n1 conv=fsync
        false | cat
        echo after | dd of=/dev/nvme0n1 conv=fsync
    """
    with pytest.raises(AssertionError, match="exit status 1"):
        guest.run(script, target.export(base.name))
    assert base.path.read_bytes().rstrip(b"\0") == b"hello\n"


def test_the_only_network_is_loopback() -> None:
    links = run("ip", "-brief", "link", "show", "up").splitlines()
    assert [link.split()[0] for link in links] == ["lo"]
