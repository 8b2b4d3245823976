# SPDX-License-Identifier: BSD-3-Clause
"""A real Linux guest in QEMU, which runs a shell script on disks that it reaches over NVMe/TCP."""

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from harness.guest_kernel import GuestKernel
from harness.programs import find, run
from spdk_timetravel.target import Export

MEMORY_MIB = 512


class Guest:
    """Has busybox, and in /usr/local/bin the host's `programs`.

    Busybox's shell prefers its own commands, so call a program that it also has by its full path.
    """

    def __init__(
        self,
        kernel: GuestKernel,
        folder: Path,
        programs: Sequence[str] = (),
        drivers: Sequence[str] = (),
    ) -> None:
        self._kernel = kernel
        self._folder = folder
        self._boots = 0
        # A test may put more files here.
        self.root = folder / "guest-root"
        for name in ("dev", "proc", "sys", "mnt", "tmp", "etc", "modules"):
            (self.root / name).mkdir(parents=True)
        (self.root / "etc/mtab").symlink_to("/proc/mounts")
        _copy(Path(__file__).with_name("guest_init.sh"), self.root / "init")
        install(self.root, "busybox", "bin")
        for program in programs:
            install(self.root, program)
        modules = kernel.modules(
            "virtio_pci", "virtio_net", "nvme_tcp", "crc32c_generic", "ext4", *drivers
        )
        for order, (name, data) in enumerate(modules.items()):
            (self.root / f"modules/{order:02}-{name}.ko").write_bytes(data)

    def run(self, script: str, *disks: Export) -> str:
        """Boots, runs a script that must succeed under `sh -e`, and returns what it printed.

        The disks are /dev/nvme0n1, /dev/nvme1n1 and so on.
        """
        command, console, output = self.prepare(script, *disks)
        run(*command)
        text = output.read_text(errors="replace")
        printed, _, status = text.rpartition("\nexit status ")
        assert status == "0\n", f"{text}\nThe console:\n{console.read_text(errors='replace')}"
        return printed

    def prepare(self, script: str, *disks: Export) -> tuple[list[str], Path, Path]:
        """Returns QEMU's command, and the files that get the console and the script's output."""
        self._boots += 1
        console = self._folder / f"guest-{self._boots}-console.log"
        output = self._folder / f"guest-{self._boots}-output.log"
        (self.root / "script").write_text(script)
        (self.root / "disks").write_text("".join(f"{d.port} {d.nqn}\n" for d in disks))
        command = [
            "qemu-system-x86_64",
            *("-accel", "tcg", "-m", f"{MEMORY_MIB}", "-nodefaults", "-display", "none"),
            *("-no-reboot", "-kernel", str(self._kernel.image), "-initrd", str(self._pack())),
            # The timer check can fail, and panic, when the host is busy.
            *("-append", "console=ttyS0 quiet panic=-1 no_timer_check"),
            *("-serial", f"file:{console}", "-serial", f"file:{output}"),
            *("-netdev", "user,id=net", "-device", "virtio-net-pci,netdev=net,romfile="),
        ]
        return command, console, output

    def _pack(self) -> Path:
        archive = self._folder / "initramfs.cpio"
        names = "".join(f"{path.relative_to(self.root)}\n" for path in sorted(self.root.rglob("*")))
        run("cpio", "-o", "-H", "newc", "-R", "0:0", "-O", archive, cwd=self.root, stdin=names)
        return archive


def install(root: Path, program: str, folder: str = "usr/local/bin") -> None:
    """Copies one of the host's programs, and its libraries, to a guest's tree."""
    _copy(find(program), root / folder / program)
    # It fails for a static program, which needs none.
    listed = subprocess.run(["ldd", find(program)], capture_output=True, text=True, check=False)
    for library in re.findall(r"(/\S+) \(0x", listed.stdout):
        _copy(Path(library), root / library.lstrip("/"))


def _copy(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, path)
    path.chmod(0o755)
