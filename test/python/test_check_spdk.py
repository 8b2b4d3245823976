# SPDX-License-Identifier: BSD-3-Clause
"""What `make SPDK_ROOT=DIR` says about a folder that it cannot use."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check-spdk.sh"
BUILT = ["build/lib/libspdk_event_nvmf.a", "build/lib/pkgconfig/spdk_syslibs.pc"]


def check(root, major, minor, files):
    for name in ["include/spdk/version.h", *files]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    (root / "include/spdk/version.h").write_text(
        f"#define SPDK_VERSION_MAJOR\t{major}\n#define SPDK_VERSION_MINOR\t{minor}\n"
    )
    return subprocess.run([SCRIPT, root], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("major", "minor"), [(26, 1), (26, 9), (27, 1)])
def test_accepted(tmp_path, major, minor):
    result = check(tmp_path, major, minor, ["scripts/rpc.py", *BUILT])
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("major", "minor", "files", "reason"),
    [
        (26, 1, [], "is not an SPDK source tree"),
        (26, 1, ["scripts/rpc.py"], "is not built"),
        (25, 9, ["scripts/rpc.py", *BUILT], "is SPDK 25.09, but 26.01 or later is needed"),
    ],
)
def test_refused(tmp_path, major, minor, files, reason):
    result = check(tmp_path, major, minor, files)
    assert result.returncode == 1
    assert f"SPDK_ROOT={tmp_path} {reason}" in result.stderr
