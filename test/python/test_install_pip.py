# SPDX-License-Identifier: BSD-3-Clause
"""The Python package, installed by pip with its dependencies from the package index."""

import shutil
import sys
import tomllib
import venv

import pytest

from harness.installation import attempt, do_the_main_job, files_in, run
from harness.lab import ROOT

PIP = sys.executable, "-m", "pip"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One environment with no pip of its own, so that the slow steps are done at most once."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def source(tmp_path):
    """A copy, which has the changes that are not committed yet, and which a build may litter."""
    folder = tmp_path / "source"
    litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "rpc", folder / "rpc", ignore=litter)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.fixture
def install(home, source):
    pip = *PIP, "--python", home / "bin/python"

    def install(origin):
        assert not (home / "bin/timekits").exists()
        run(*pip, "install", "--no-compile", origin)
        [package] = home.glob("lib/*/site-packages/spdk_timetravel")
        assert files_in(package) == files_in(source / "rpc/spdk_timetravel")
        shutil.rmtree(source)
        return [home / "bin/spdk-rpc", "--plugin", "spdk_timetravel"], home / "bin/timekits"

    yield install
    run(*pip, "uninstall", "--yes", "spdk-timetravel")


def test_a_wheel_does_the_main_job(lab, home, source, install):
    # With the locked setuptools. The git URL gets the newest.
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", source / "dist", source)
    [wheel] = (source / "dist").iterdir()
    rpc, timekits = install(wheel)
    run(home / "bin/python", "-c", "import pyfsntfs")
    do_the_main_job(lab, lab.start(), rpc, timekits)


def test_a_git_url_gives_the_same_files_and_commands(source, install):
    # With none of the user's settings, such as signing and hooks.
    git = {"cwd": source, "GIT_CONFIG_GLOBAL": "/dev/null"}
    run("git", "init", **git)
    run("git", "add", ".", **git)
    run("git", "-c", "user.name=test", "-c", "user.email=", "commit", "-m", "Test", **git)
    rpc, timekits = install(f"git+{source.as_uri()}")
    assert "restore" in run(timekits, "--help")
    assert '"since": "-10m"' in run(*rpc, "--dry-run", "tt_time_query", "tt0", "--since", "-10m")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(timekits, "--version").split()[-1] == version
    assert "  spdk-rpc --plugin spdk_timetravel tt_hold " in run(*rpc, "tt_hold", "--help")
    assert "Did you mean tt_hold?" in attempt(*rpc, "tt-hold").stderr
