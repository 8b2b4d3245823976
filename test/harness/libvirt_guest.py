# SPDX-License-Identifier: BSD-3-Clause
"""A small Linux system on two disk images, which boots through the BIOS and runs qemu-guest-agent.

The first disk has GRUB and the root. The second is mounted at /data. The agent's freeze
hook is the script /tmp/hook, if a test writes one.
"""

import fcntl
import re
import shutil
import tempfile
import time
from pathlib import Path

from harness.disk_images import make, partitioned, patch
from harness.guest_kernel import GuestKernel
from harness.programs import find, run
from spdk_timetravel.timekits.errors import Failure
from spdk_timetravel.timekits.vm.agent import Agent
from spdk_timetravel.timekits.vm.hypervisor import Domain

GREETING = "The guest is up."
_DATA_UUID = "5d1f6c0e-8f0b-4c57-9a43-0d6a7a1c2b3e"
_BOOT_SEC = 300
# The timer check can fail, and panic, when the host is busy.
_GRUB = """set root=(hd0,msdos1)
linux /boot/linux console=ttyS0 quiet no_timer_check cryptomgr.notests
initrd /boot/initrd
boot
"""
_MBR_CODE_BYTES = 440
_INITRD = """#!/bin/busybox sh
export PATH=/bin
busybox mount -t devtmpfs dev /dev
for module in /modules/*; do busybox insmod $module; done
until busybox mount -t ext4 /dev/vda1 /mnt; do busybox sleep 0.2; done
exec busybox switch_root /mnt /sbin/init
"""
_INIT = f"""#!/bin/sh
export PATH=/usr/local/bin:/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tmpfs tmp /tmp
mount /data
echo '{GREETING}'
until port=$(grep -ls guest_agent /sys/class/virtio-ports/*/name); do sleep 0.2; done
port=${{port%/name}}
printf '#!/bin/sh\\n[ ! -e /tmp/hook ] || . /tmp/hook\\n' >/tmp/run-hook
chmod +x /tmp/run-hook
qemu-ga --path /dev/${{port##*/}} --statedir /tmp --pidfile /tmp/pid --fsfreeze-hook=/tmp/run-hook
"""


def fetch_agent() -> Path:
    """Unpacked and never installed, since its service would give this machine's host a way in."""
    cache = GuestKernel().image.parents[2]
    program = cache / "qemu-ga"
    with (cache / "qemu-ga.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                run("apt-get", "download", "qemu-guest-agent", cwd=Path(work))
                run("dpkg-deb", "--extract", next(Path(work).glob("*.deb")), work)
                next(Path(work).glob("usr/*bin/qemu-ga")).rename(program)
    return program


class GuestSystem:
    """Put files in `root` and `data`, and then call images()."""

    def __init__(self, kernel: GuestKernel, folder: Path, *programs: str) -> None:
        self._kernel = kernel
        self._folder = folder
        self.root, self.data = folder / "root", folder / "data"
        self.data.mkdir(parents=True)
        _base(self.root, "sbin/init", _INIT, "proc", "sys", "tmp", "etc", "data", "usr/local/bin")
        for name in run("busybox", "--list").split():
            if name != "busybox":
                (self.root / "bin" / name).symlink_to("busybox")
        (self.root / "etc/fstab").write_text(
            f"/dev/vda1 / ext4 defaults 0 1\nUUID={_DATA_UUID} /data ext4 defaults 0 2\n"
        )
        for program in (fetch_agent(), *map(find, programs)):
            shutil.copy(program, self.root / "usr/local/bin")
            for library in re.findall(r"(/\S+) \(0x", run("ldd", program)):
                (self.root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, self.root / library[1:])

    def images(self) -> tuple[Path, Path]:
        """Both as qcow2."""
        folder = self._folder
        self._add_kernel()
        root = make("ext4", folder / "root.raw", self.root, "-N", "2048", size_mib=96)
        system = partitioned(folder / "web.raw", "dos", [(root, "83")])
        self._add_grub(system)
        data = make("ext4", folder / "data.raw", self.data, "-U", _DATA_UUID, size_mib=64)
        for image in (system, data):
            run("qemu-img", "convert", "-O", "qcow2", image, image.with_suffix(".qcow2"))
        for image in folder.glob("*.raw"):
            image.unlink()
        return system.with_suffix(".qcow2"), data.with_suffix(".qcow2")

    def _add_kernel(self) -> None:
        boot, initrd = self.root / "boot", self._folder / "initrd"
        _base(initrd, "init", _INITRD, "mnt", "modules")
        drivers = "virtio_pci", "virtio_blk", "virtio_console", "crc32c_generic", "ext4"
        for order, (name, data) in enumerate(self._kernel.modules(*drivers).items()):
            (initrd / f"modules/{order:02}-{name}.ko").write_bytes(data)
        boot.mkdir()
        names = "".join(f"{path.relative_to(initrd)}\n" for path in sorted(initrd.rglob("*")))
        run("cpio", "-o", "-H", "newc", "-O", boot / "initrd", cwd=initrd, stdin=names)
        shutil.copy(self._kernel.image, boot / "linux")

    def _add_grub(self, image: Path) -> None:
        """Not a loader that reads a boot sector over its own code, as SYSLINUX's MBR does.

        An emulating QEMU does not see what vhost writes to memory, and would run the old code.
        """
        settings, core = self._folder / "grub.cfg", self._folder / "core.img"
        settings.write_text(_GRUB)
        modules = "biosdisk", "part_msdos", "ext2", "linux"
        run("grub-mkimage", "-O", "i386-pc", "-p", "/", "-c", settings, "-o", core, *modules)
        patch(image, 0, Path("/usr/lib/grub/i386-pc/boot.img").read_bytes()[:_MBR_CODE_BYTES])
        patch(image, 512, core.read_bytes())


def _base(tree: Path, init: str, script: str, *folders: str) -> None:
    for name in ("bin", "sbin", "dev", *folders):
        (tree / name).mkdir(parents=True)
    shutil.copy(find("busybox"), tree / "bin")
    (tree / init).write_text(script)
    (tree / init).chmod(0o755)


def wait_for_agent(domain: Domain) -> None:
    deadline = time.monotonic() + _BOOT_SEC
    while True:
        try:
            return Agent(domain).ping()
        except Failure as failure:
            assert domain.is_on() and time.monotonic() < deadline, failure
            time.sleep(0.2)


def in_guest(domain: Domain, script: str, *words: str) -> str:
    """Runs a script that must succeed, and returns what it printed."""
    result = Agent(domain).shell(f"set -e -o pipefail\n{script}", *words, timeout_sec=_BOOT_SEC)
    assert result.code == 0, result
    return result.output
