# SPDX-License-Identifier: BSD-3-Clause
"""Debian's kernel for the guest: unpacked once into the user's cache folder, never installed."""

import fcntl
import lzma
import os
import re
import tempfile
from pathlib import Path

from harness.programs import run

PACKAGE = "linux-image-cloud-amd64"


class GuestKernel:
    def __init__(self) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bdev_timetravel")
        cache.mkdir(parents=True, exist_ok=True)
        self._folder = cache / "guest-kernel"
        with (cache / "guest-kernel.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._folder.exists():
                _fetch(self._folder)
        self.image = next(self._folder.glob("boot/vmlinuz-*"))

    def for_libguestfs(self) -> dict[str, str]:
        """The environment in which libguestfs boots this kernel, on a machine that has none."""
        [modules] = self._folder.glob("**/lib/modules/*")
        if not (modules / "modules.dep").exists():
            run("depmod", "--basedir", modules.parents[2], modules.name)
        # supermin copies this folder's own mode, and a container may lack it.
        Path("/lib/modules").mkdir(exist_ok=True)
        return {
            "SUPERMIN_KERNEL": str(self.image),
            "SUPERMIN_KERNEL_VERSION": modules.name,
            "SUPERMIN_MODULES": str(modules),
            # As for the other guests, since some machines have a /dev/kvm that does not work.
            "LIBGUESTFS_BACKEND_SETTINGS": "force_tcg",
        }

    def modules(self, *names: str) -> dict[str, bytes]:
        """The modules and those that they need, in an order in which they load."""
        files = {_module_name(path.name): path for path in self._folder.rglob("*.ko*")}
        built_in = next(self._folder.rglob("modules.builtin")).read_text().split()
        present = {_module_name(Path(path).name) for path in built_in}
        modules: dict[str, bytes] = {}

        def add(name: str) -> None:
            if name in present:
                return
            present.add(name)
            path = files[name]
            for needed in re.findall(r"[\w-]+", run("modinfo", "-F", "depends", path)):
                add(_module_name(needed))
            data = path.read_bytes()
            modules[name] = lzma.decompress(data) if path.suffix == ".xz" else data

        for name in names:
            add(name)
        return modules


def _module_name(file_name: str) -> str:
    return file_name.partition(".")[0].replace("-", "_")


def _fetch(folder: Path) -> None:
    # The package with a fixed name only depends on the one that holds the current kernel.
    match = re.search(r"Depends: (linux-image-\S+)", run("apt-cache", "depends", PACKAGE))
    assert match, f"apt does not know {PACKAGE}: run apt-get update as root"
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        run("apt-get", "download", match[1], cwd=Path(work))
        unpacked = Path(work, "unpacked")
        run("dpkg-deb", "--extract", next(Path(work).glob("*.deb")), unpacked)
        unpacked.rename(folder)
