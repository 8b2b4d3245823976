# SPDX-License-Identifier: BSD-3-Clause
"""Fixtures for the tests that read files from images."""

import shutil

import pytest

from harness import disk_images


@pytest.fixture
def folder(tmp_path):
    """Like tmp_path, but not kept: images are large."""
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.fixture(scope="session")
def sample_tree(tmp_path_factory):
    return disk_images.write_tree(tmp_path_factory.mktemp("sample"), disk_images.SAMPLE)
