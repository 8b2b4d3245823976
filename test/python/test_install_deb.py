# SPDX-License-Identifier: BSD-3-Clause
"""`make deb`, and dpkg installing the result in a root of the test's own."""

import json
import os
import platform
import re
import shutil
import tomllib

import pytest

from harness.bases import FileBase
from harness.checks import wait_until
from harness.installation import attempt, do_the_main_job, files_in, make_command, run
from harness.lab import MIB, ROOT
from harness.volume import Volume
from spdk_timetravel.commands import COMMANDS
from spdk_timetravel.completion import parsers_in
from spdk_timetravel.nvme_tcp import NvmeError
from spdk_timetravel.target import Target
from spdk_timetravel.timekits.cli import make_parser

SECRETS = "/etc/bdev_timetravel/watch.conf"
PROGRAMS = "timekits", "tt_check", "tt_rpc", "tt_sim", "tt_tgt"


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run(*make_command("deb", f"DEB_FOLDER={folder}"))
    [path] = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def usr(deb, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("dpkg-deb", "--extract", deb, folder)
    yield folder / "usr"
    shutil.rmtree(folder)


def test_the_package_holds_the_product_and_only_root_can_change_it(deb):
    rows = [line.split() for line in run("dpkg-deb", "--contents", deb).splitlines()]
    assert {row[1] for row in rows} == {"root/root"}
    modes = {row[-1]: row[0] for row in rows}
    assert modes.pop(f".{SECRETS}") == "-rw-------"
    assert set(modes.values()) == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}
    assert {row[-1] for row in rows} >= {
        "./usr/bin/tt_tgt",
        "./usr/bin/tt_sim",
        "./usr/include/bdev_timetravel.h",
        "./usr/lib/libbdev_timetravel.a",
        "./usr/lib/pkgconfig/bdev_timetravel.pc",
        "./usr/lib/systemd/system/bdev-timetravel.service",
        "./usr/lib/systemd/system/bdev-timetravel-watch.service",
        "./usr/lib/systemd/system/bdev-timetravel-replicate@.service",
        "./usr/share/bdev-timetravel/prometheus-rules.yml",
        "./usr/share/doc/bdev-timetravel/copyright",
        "./usr/share/doc/bdev-timetravel/spdk/LICENSE",
    }
    assert run("dpkg-deb", "--info", deb, "conffiles").split() == [
        "/etc/bdev_timetravel/options",
        "/etc/bdev_timetravel/target.json",
        SECRETS,
    ]


def test_the_package_depends_on_its_libraries_and_on_python(deb):
    names = {item.split()[0] for item in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    assert names >= {"libc6", "liblzf1", "libnuma1", "libuuid1"}
    assert names >= {"openssl", "python3", "python3-libfsntfs", "libext2fs2"}
    assert names >= {"python3-prettytable", "python3-prometheus-client", "python3-tqdm"}
    assert "python3-argcomplete" in names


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


def test_the_package_does_the_main_job_on_the_oldest_cpu(lab, deb, usr):
    """QEMU ends a program at the first instruction that its model of a CPU lacks."""
    assert platform.machine() == "x86_64", "this test is for the package that x86-64 gets"
    assert 'needed="ssse3 sse4_1 sse4_2 popcnt"' in run("dpkg-deb", "--info", deb, "preinst")
    nehalem = "qemu-x86_64", "-cpu", "Nehalem"
    old_target = lab.folder / "old_target"
    old_target.write_text(f'#!/bin/sh\nexec {" ".join(nehalem)} {usr}/bin/tt_tgt "$@"\n')
    old_target.chmod(0o755)
    with Target(old_target, lab.folder / "tt_tgt.log") as target:
        # QEMU does not pass on the system calls of bdev_aio.
        do_the_main_job(lab, target, [usr / "bin/tt_rpc"], usr / "bin/timekits", has_aio=False)
        assert target.stop() == 0

    # The two CPUs compute checksums with different code, and must agree.
    base = FileBase(lab)
    volume = Volume(lab, base)
    volume.overwrite()
    volume.stop()
    found = json.loads(run(*nehalem, usr / "bin/tt_check", "--json", base.path))
    assert found["sound"] and found["checked_pages"] > 0
    assert json.loads(run(*nehalem, usr / "bin/tt_sim", "--plan"))


def test_checksums_still_choose_their_code_by_the_cpu(usr):
    """That function of isa-l does, and SPDK's own code does not."""
    assert "<crc32_iscsi>" in run("objdump", "--disassemble=spdk_crc32c_update", usr / "bin/tt_tgt")


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_program_tells_the_version(usr, program):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    words = run(usr / "bin" / program, "--version").splitlines()[0].split()
    assert words[0] == program and version in words


def man(usr, program):
    done = attempt("man", "--warnings", "-M", usr / "share/man", program, MANWIDTH="1000")
    assert (done.returncode, done.stderr) == (0, "")
    return " ".join(done.stdout.split())


def test_the_man_pages_have_every_command_and_option(usr):
    assert files_in(usr / "bin") == set(PROGRAMS)
    for program in "tt_check", "tt_sim", "tt_tgt":
        options = set(re.findall(r"--\w[\w-]+", run(usr / "bin" / program, "--help")))
        page = man(usr, program)
        assert options and [option for option in options if option not in page] == []

    page = man(usr, "timekits")
    for parser in parsers_in(make_parser()):
        words = parser.format_help().replace("rpc.py", "tt_rpc").replace("usage:", "").split()
        assert parser.prog in page and [word for word in words if word not in page] == []

    page = man(usr, "tt_rpc")
    assert "bdev_aio_create" in page
    for command in COMMANDS:
        assert f"tt_rpc {command.method} {command.example}" in page


def press_tab(usr, line):
    """Calls what bash would, as the package's file has told it."""
    program = line.split()[0]
    script = f"""
        . {usr}/share/bash-completion/completions/{program}
        [[ $(complete -p {program}) =~ -F\\ ([^ ]+) ]]
        COMP_LINE=$1 COMP_POINT=${{#1}} COMP_TYPE=9
        ${{BASH_REMATCH[1]}} {program}
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    printed = run("bash", "-c", script, "bash", line, PATH=f"{usr}/bin:/usr/bin:/bin")
    return {word.strip() for word in printed.splitlines()} - {""}


def test_tab_completes_commands_options_and_volumes(lab, usr):
    target = lab.start()
    FileBase(lab).attach(target)
    target.call("bdev_tt_create", name="web", base_bdev_name="base0", size_mib=4)
    target.call("bdev_tt_clone", name="we$(b)", source="web")
    socket = f"-s {target.socket_path}"
    for line, expected in {
        "timekits --json time": {"timeline"},
        "timekits ls web --reader ": {"auto", "builtin", "libguestfs"},
        f"timekits {socket} changes w": {"web", r"we\$\(b\)"},
        f"timekits -s {lab.folder}/none changes w": set(),
        "tt_rpc bdev_aio_c": {"bdev_aio_create"},
        "tt_rpc tt_rollback_all web --dr": {"--dry-run"},
        f"tt_rpc {socket} bdev_tt_get_stats web": {"web"},
    }.items():
        assert press_tab(usr, line) == expected, line


def test_hints_name_the_installed_command(lab, usr):
    assert attempt(usr / "bin/tt_rpc", "bdev_aio_create").stderr.startswith("usage: tt_rpc ")
    log = lab.folder / "tt_tgt.log"
    with Target(usr / "bin/tt_tgt", log, args=["--interrupt-mode"]) as target:
        FileBase(lab).attach(target)
        # A user's own text stays as it is.
        name = "rpc.py"
        target.call("bdev_tt_create", name=name, base_bdev_name="base0", size_mib=4)
        socket = "-s", str(target.socket_path)
        printed = run(usr / "bin/timekits", *socket, "import", name, lab.image("new.img", 4))
        assert f"To undo: tt_rpc {' '.join(socket)} tt_rollback_all rpc.py --to seq:" in printed

        target.call("bdev_tt_set_volume_policy", name=name, quota_mib=16)
        with target.export(name).connect() as disk, pytest.raises(NvmeError):
            for _ in range(8):
                disk.write(0, os.urandom(4 * MIB))
        wait_until(lambda: "To raise the quota" in target.log(), "the hint")
        assert "To raise the quota: tt_rpc bdev_tt_set_volume_policy rpc.py " in target.log()
