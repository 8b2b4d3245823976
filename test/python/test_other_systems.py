# SPDX-License-Identifier: BSD-3-Clause
"""What make says where it cannot get what it needs, or gets an SPDK that was never tested."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

from harness.installation import attempt
from harness.lab import ROOT, spdk_root


class System:
    """A copy of the build's files, on this machine with other programs and another name."""

    def __init__(self, folder):
        self.folder = folder
        self.programs = folder / "bin"
        self.programs.mkdir()
        for program in Path("/usr/bin").iterdir():
            if not program.name.startswith(("apt", "dpkg", "sudo")):
                (self.programs / program.name).symlink_to(program)
        for name in ("mk", "scripts"):
            shutil.copytree(ROOT / name, folder / name)
        shutil.copy(ROOT / "Makefile", folder)

    def remove(self, name):
        (self.programs / name).unlink(missing_ok=True)

    def add(self, name, script):
        self.remove(name)
        (self.programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.programs / name).chmod(0o755)

    def add_apt(self, script=""):
        """With every package installed."""
        self.add(
            "dpkg-query",
            f"echo installed $(cat {ROOT}/scripts/install-packages.sh | tr '()' '  ') .",
        )
        self.add("apt-get", script)

    def make(self, name, *words):
        release = self.folder / "os-release"
        release.write_text(f'ID={name.split()[0].lower()}\nPRETTY_NAME="{name}"\n')
        unshare = "unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])
        inside = f'mount --bind {release} /etc/os-release && PATH={self.programs} exec make "$@"'
        cache = str(self.folder / "cache")
        return attempt(
            *unshare, "sh", "-c", inside, "sh", *words, cwd=self.folder, XDG_CACHE_HOME=cache
        )


@pytest.fixture
def system(folder):
    return System(folder)


def missing(done):
    assert done.returncode != 0
    for words in "Python 3.11", "liblzf", "CUnit", "make SPDK_ROOT=DIR":
        assert words in done.stderr
    assert "apt-get" not in done.stderr
    lines = [line.split(maxsplit=1) for line in done.stderr.splitlines()]
    return " ".join(line[1] for line in lines if line[0] == "MISSING")


@pytest.mark.parametrize("goal", ["all", "demo", "test", "install"])
def test_without_apt_it_asks_for_an_spdk_before_it_does_anything(system, goal):
    done = system.make("Fedora Linux 42", goal, f"DESTDIR={system.folder}/stage")
    assert missing(done) == "SPDK 26.01 or later, built. Name its folder: make SPDK_ROOT=DIR"
    assert "on Fedora Linux 42" in done.stderr
    assert not (system.folder / "build").exists()
    assert not (system.folder / "cache").exists()


def test_with_apt_but_no_debian_mirror_it_installs_nothing_first(system):
    system.add("dpkg-query", "echo installed")
    system.add("apt-get", f'[ "$1" = indextargets ] || touch {system.folder}/ran')
    assert missing(system.make("Ubuntu 24.04", "test")).startswith("SPDK")
    assert not (system.folder / "ran").exists()


def test_all_that_is_missing_is_listed_at_once(system):
    system.remove("pkg-config")
    system.add("cc", "! grep -e lzf -e CUnit")
    system.add("python3.9", "")
    listed = missing(system.make("Rocky Linux 9", "BASE_PYTHON=python3.9"))
    for words in "Python 3.11", "pkg-config", "liblzf", "CUnit", "SPDK_ROOT":
        assert words in listed
    assert "compiler" not in listed


def test_with_all_of_it_there_make_goes_on_in_silence(system):
    spdk = spdk_root()
    done = system.make("Fedora Linux 42", "spdk", f"SPDK_ROOT={spdk}")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("version", "warns"), [("26.01.0", False), ("26.01.1", False), ("26.05.0-pre", True)]
)
def test_a_downloaded_spdk_that_was_never_tested_gets_a_warning(system, version, warns):
    tree = system.folder / "ceph/src/nvmeof/gateway/spdk"
    (tree / "mk").mkdir(parents=True)
    files = {"VERSION": version, "configure": "#!/bin/sh", "Makefile": "all:", "mk/config.mk": ""}
    for name, text in files.items():
        (tree / name).write_text(f"{text}\n")
    (tree / "configure").chmod(0o755)
    archive = system.folder / "ceph_20.orig.tar.gz"
    with tarfile.open(archive, "w:gz") as file:
        file.add(system.folder / "ceph", "ceph")
    system.add_apt(f'case "$*" in indextargets*) echo file:/none;; *source*) cp {archive} .;; esac')
    (system.programs / "dpkg").symlink_to("/usr/bin/dpkg")

    # The first is lost in the build's output, so every later make repeats it.
    for _ in range(2):
        done = system.make("Debian 12", "spdk")
        assert done.returncode == 0, done.stderr
        warning = f"is SPDK {version}, which bdev_timetravel was never tested with"
        assert (warning in done.stderr) if warns else (done.stderr == "")
