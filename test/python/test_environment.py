# SPDX-License-Identifier: BSD-3-Clause
"""The checkout's Python environment: its lock, how make keeps it, and the scripts that use it."""

import ast
import importlib.metadata
import os
import shutil
import sys
import tomllib
import venv
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.bases import FileBase
from harness.disk_images import hashes, make
from harness.installation import attempt, run
from harness.lab import ROOT, spdk_root
from harness.timekits import Timekits
from harness.volume import Volume


def locked(name):
    """Those for this Python. Only a requirement parses, so a file can name no registry."""
    lines = (line.partition("#")[0].strip() for line in (ROOT / name).read_text().splitlines())
    pins = [Requirement(line) for line in lines if line]
    assert all([each.operator for each in pin.specifier] == ["=="] for pin in pins)
    return {
        canonicalize_name(pin.name): next(iter(pin.specifier)).version
        for pin in pins
        if not pin.marker or pin.marker.evaluate()
    }


def test_the_locks_satisfy_pyproject():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, groups = settings["project"], settings["dependency-groups"]
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    for name, lines in [
        ("mk/requirements.txt", [*project["dependencies"], *extras, *groups["dev"]]),
        ("mk/requirements-training.txt", groups["training"]),
    ]:
        versions = locked(name)
        # That one comes with SPDK's tree.
        for wanted in (each for each in map(Requirement, lines) if each.name != "spdk"):
            version = versions.get(canonicalize_name(wanted.name))
            assert version and version in wanted.specifier, f"{name} lacks {wanted}: run make lock"


def test_the_tests_run_in_the_environment_with_the_locked_versions():
    assert sys.prefix == str(ROOT / "build/venv")
    versions = locked("mk/requirements.txt")
    assert {name: importlib.metadata.version(name) for name in versions} == versions
    run(sys.executable, "-m", "pip", "check")


@pytest.fixture
def bare_python_first(tmp_path):
    """A PATH that starts with a python3 that has no packages at all."""
    venv.create(tmp_path / "bare", symlinks=True)
    return f"{tmp_path}/bare/bin:{os.environ['PATH']}"


def test_timekits_restores_and_plots_whichever_python_is_first(lab, sample_tree, bare_python_first):
    image = make("ext4", lab.folder / "fs.img", sample_tree)
    volume = Volume(lab, FileBase(lab), size_mib=image.stat().st_size >> 20)
    Timekits(volume).text("import", "tt0", image)
    image.unlink()

    timekits = ROOT / "scripts/timekits", "-s", volume.target.socket_path
    options = {"cwd": lab.folder, "PATH": bare_python_first, "SPDK_ROOT": str(spdk_root())}
    run(*timekits, "restore", "tt0", "/", "-o", "out", **options)
    assert hashes(lab.folder / "out") == hashes(sample_tree) != {}
    run(*timekits, "timeline", "tt0", "--plot", "chart.svg", **options)
    assert "<svg" in (lab.folder / "chart.svg").read_text()


@pytest.mark.parametrize("script", ["rpc.py", "timekits", "train_predictor.py"])
def test_every_script_ends_up_in_the_environment(script, bare_python_first, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; print(sys.prefix, file=sys.stderr)")
    (tmp_path / "link").symlink_to(ROOT / "scripts" / script)
    options = {"PYTHONPATH": str(tmp_path), "SPDK_ROOT": str(spdk_root())}
    done = attempt(tmp_path / "link", "--help", PATH=bare_python_first, **options)
    assert done.returncode == 0, done.stderr
    assert done.stderr.split() == [str(tmp_path / "bare"), str(ROOT / "build/venv")]


@pytest.mark.parametrize("script", ["checkout.py", "rpc.py", "timekits"])
def test_an_old_python_can_read_a_script_far_enough_to_leave(script):
    ast.parse((ROOT / "scripts" / script).read_text(), feature_version=(3, 6))


def test_without_the_environment_a_script_says_to_run_make_and_goes_on(folder):
    for name in ("rpc", "scripts"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Makefile", folder)
    done = attempt(sys.executable, folder / "scripts/timekits", "-h", SPDK_ROOT=str(spdk_root()))
    assert (done.returncode, "restore" in done.stdout) == (0, True)
    assert f"Run make in {folder}." in done.stderr


def test_timekits_names_a_package_that_is_missing(folder):
    for name in ("rpc", "scripts"):
        shutil.copytree(ROOT / name, folder / name)
    without_packages = sys.executable, "-S"
    done = attempt(*without_packages, folder / "scripts/timekits", "-h", SPDK_ROOT=str(spdk_root()))
    assert done.returncode == 1
    assert done.stderr.startswith(f"timekits: {sys.executable} lacks the package prettytable.")


def add_wheel(folder, name, version):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{name}.py", f"print('{name} {version}')")
        wheel.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr(f"{info}/RECORD", "")


def test_make_follows_the_lock_and_mends_a_failed_install(folder):
    for name in ("mk", "scripts"):
        shutil.copytree(ROOT / name, folder / name)
    shutil.copy(ROOT / "Makefile", folder)
    for wheel in ("one", 1), ("one", 2), ("two", 1):
        add_wheel(folder, *wheel)
    python = folder / "build/venv/bin/python"

    def make_venv(lock):
        (folder / "mk/requirements.txt").write_text(lock)
        return attempt("make", "venv", cwd=folder, PIP_NO_INDEX="1", PIP_FIND_LINKS=str(folder))

    assert make_venv("one==1\ntwo==1\n").returncode == 0
    assert run(python, "-c", "import one, two") == "one 1\ntwo 1\n"
    again = make_venv("one==1\ntwo==1\n")
    assert (again.returncode, again.stdout) == (0, "")

    failed = make_venv("one==3\n")
    assert failed.returncode != 0
    assert "It needs PyPI, or PIP_INDEX_URL" in failed.stderr
    assert not (folder / "build/venv/made-from").exists()

    assert make_venv("one==2\n").returncode == 0
    assert run(python, "-c", "import one") == "one 2\n"
    assert "No module named 'two'" in attempt(python, "-c", "import two").stderr
