# SPDX-License-Identifier: BSD-3-Clause
"""Here a test also fails if a target that stopped had leaked anything."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.lab import Lab

# LeakSanitizer sees only the heap. SPDK and the module report the rest in the log.
LEAKS = re.compile(
    r".*(pool count is|still has channel|still registered|not unregistered|state forcefully"
    r"|Unable to unregister|buffers were not freed).*"
)


@pytest.fixture
def lab(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Lab]:
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=1")
    monkeypatch.setenv("LSAN_OPTIONS", "log_threads=1")
    with Lab(tmp_path, polls=True) as lab:
        yield lab
    for target in lab.stopped:
        log = target.log()
        assert "Processing thread" in log, "no leak check was made: use make test-faults"
        assert not (leak := LEAKS.search(log)), f"{target.log_path}: {leak[0]}"
