# SPDX-License-Identifier: BSD-3-Clause
"""`make deb`, and dpkg installing the result in a root of the test's own."""

import re

import pytest

from harness.installation import attempt, do_the_main_job, files_in, make_command, run
from harness.lab import ROOT
from spdk_timetravel.target import Target

SECRETS = "/etc/bdev_timetravel/watch.conf"


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(*make_command("deb", f"DEB_FOLDER={folder}"))
    [path] = folder.iterdir()
    return path


def test_the_package_holds_the_product_and_only_root_can_change_it(deb):
    rows = [line.split() for line in run("dpkg-deb", "--contents", deb).splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    modes = {row[-1]: row[0] for row in rows}
    assert modes.pop(f".{SECRETS}", "-rw-------") == "-rw-------"
    assert set(modes.values()) == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}
    assert {row[-1] for row in rows} >= {
        "./usr/bin/tt_tgt",
        "./usr/bin/tt_sim",
        "./usr/include/bdev_timetravel.h",
        "./usr/lib/libbdev_timetravel.a",
        "./usr/lib/pkgconfig/bdev_timetravel.pc",
        "./usr/lib/systemd/system/bdev-timetravel.service",
        "./usr/share/doc/bdev-timetravel/copyright",
        "./usr/share/doc/bdev-timetravel/spdk/LICENSE",
    }
    settings = {name[1:] for name in modes if name.startswith("./etc/") and name[-1] != "/"}
    assert settings >= {"/etc/bdev_timetravel/options", "/etc/bdev_timetravel/target.json"}
    assert set(run("dpkg-deb", "--info", deb, "conffiles").split()) - {SECRETS} == settings


def test_the_package_depends_on_its_libraries_and_on_python(deb):
    names = {item.split()[0] for item in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    assert names >= {"libc6", "liblzf1", "libnuma1", "libuuid1"}
    assert names >= {"openssl", "python3", "python3-libfsntfs", "libext2fs2"}
    assert names >= {"python3-prettytable", "python3-prometheus-client", "python3-tqdm"}


def test_the_package_installs_does_the_main_job_and_purges(lab, deb):
    root, database = lab.folder / "root", lab.folder / "root/var/lib/dpkg"
    database.mkdir(parents=True)
    dpkg = (
        *("dpkg", f"--root={root}", f"--log={lab.folder}/dpkg.log"),
        # That root has no shell and no other package.
        "--force-script-chrootless,depends,not-root",
    )
    run(*dpkg, "--install", deb)
    programs = root / "usr/bin"
    with Target(programs / "tt_tgt", lab.folder / "tt_tgt.log") as target:
        do_the_main_job(lab, target, [programs / "tt_rpc"], programs / "timekits")
        assert target.stop() == 0

    run(*dpkg, "--purge", "bdev-timetravel")
    assert [name for name in files_in(root) if not name.startswith("var/lib/dpkg/")] == []


def test_a_cpu_that_lacks_a_feature_is_refused(deb):
    script = run("dpkg-deb", "--info", deb, "preinst")
    for_a_newer_cpu = re.sub(r'(?m)^needed="', 'needed="avx1024 ', script)
    done = attempt("sh", "-c", for_a_newer_cpu, "preinst", "install")
    assert done.returncode == 1
    assert "this one lacks: avx1024\n" in done.stderr


def test_the_features_follow_what_spdk_was_built_for(tmp_path):
    def features(arch):
        (tmp_path / "mk/config.mk").write_text(f"CONFIG_ARCH?={arch}\n")
        return set(run(ROOT / "packaging/debian/cpu-features.sh", tmp_path).split())

    (tmp_path / "mk").mkdir()
    assert features("x86-64-v2") == {"ssse3", "sse4_1", "sse4_2", "popcnt"}
    assert features("x86-64-v4") >= {"abm", "bmi1", "avx2", "avx512f"}
