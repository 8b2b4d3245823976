# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests that run real targets."""

from collections.abc import Iterator
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.bases import FileBase  # noqa: E402
from harness.lab import Lab  # noqa: E402
from harness.volume import Volume  # noqa: E402


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[Lab]:
    with Lab(tmp_path) as lab:
        yield lab


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[object]:
    # boto3 is slow to import, and few tests need it.
    from harness.s3 import S3Server

    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def volume(lab: Lab) -> Volume:
    """A small volume on a file, with blocks and pages of 4096 bytes and the default policy."""
    return Volume(lab, FileBase(lab))
