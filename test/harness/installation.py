# SPDX-License-Identifier: BSD-3-Clause
"""Installs the product in temporary folders, and uses it with no help from the checkout."""

import json
import os
import random
import subprocess
from pathlib import Path

from harness import programs
from harness.lab import MIB, ROOT, binary

# A make above the tests also passes on the variables of its command line.
_INHERITED = (
    *("PYTHONPATH", "SPDK_ROOT", "TT_BUILD"),
    *("MAKEFLAGS", "MAKELEVEL", "MFLAGS", "SANITIZE", "DESTDIR"),
)
VOLUME = "ledger"
BLOCKS = 64
LEDGER = random.Random(1).randbytes(BLOCKS * 4096)


def attempt(*command, cwd="/", **env):
    clean = {name: value for name, value in os.environ.items() if name not in _INHERITED}
    # An ordinary user's PATH lacks the sbin folders, which dpkg insists on.
    clean["PATH"] += ":/usr/sbin:/sbin"
    # As for an operator, Python leaves its cache behind, which a removal has to cope with.
    clean.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.run(
        command,
        cwd=cwd,
        env={**clean, **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def build_folder():
    return binary("tt_tgt").parents[1]


def make_command(*words):
    """Names the build under test as make knows it, so that nothing is compiled again."""
    build = build_folder()
    if build.name == "sanitize":
        build, words = build.parent, (*words, "SANITIZE=1")
    if build.is_relative_to(ROOT):
        build = build.relative_to(ROOT)
    return [programs.find("make"), "-C", ROOT, f"BUILD={build}", *words]


def files_in(folder: Path):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def do_the_main_job(lab, target, rpc, timekits, has_aio=True):
    """Creates, writes, destroys, queries, views, rolls back and verifies."""

    def call(*words):
        return run(*rpc, "-s", target.socket_path, *words)

    if has_aio:
        call("bdev_aio_create", lab.image("store.img", 512), "base0", "4096")
    else:
        call("bdev_malloc_create", "-b", "base0", "256", "4096")
    call("bdev_tt_create", VOLUME, "-b", "base0", "--size-mib", "16MiB")
    with target.export(VOLUME).connect() as disk:
        disk.write(0, LEDGER)
        good = f"seq:{target.call('bdev_tt_get_stats', name=VOLUME)['newest']['seq']}"
        disk.write(0, b"!" * (len(LEDGER) // 2))
        disk.trim(BLOCKS // 2, BLOCKS // 2)
    target.unexport(VOLUME)

    changes = json.loads(call("tt_time_query", VOLUME, "--since", good))["entries"]
    assert sum(change["count"] for change in changes) == BLOCKS

    call("bdev_tt_view", "before", "--source", VOLUME, "--at", good)
    with target.export("before").connect() as disk:
        assert disk.read(0, BLOCKS) == LEDGER
    target.unexport("before")
    target.call("bdev_tt_delete", name="before")

    assert json.loads(call("tt_rollback_all", VOLUME, "--to", good))["pages"] == BLOCKS
    image = lab.folder / "restored.img"
    export = timekits, "-s", target.socket_path, "export", VOLUME
    if has_aio:
        run(*export, image)
    else:
        run("bash", "-o", "pipefail", "-c", '"$@" - | cat >"$0"', image, *export)
    assert image.read_bytes() == LEDGER.ljust(16 * MIB, b"\0")
