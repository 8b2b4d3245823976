# SPDX-License-Identifier: BSD-3-Clause
"""A libvirt daemon of the test's own, which shares nothing with the machine's."""

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from harness.checks import wait_until
from harness.lab import Lab
from harness.programs import find
from harness.relay import Relay
from harness.setup import Operator
from spdk_timetravel.timekits.vm.definition import Definition
from spdk_timetravel.timekits.vm.hypervisor import Domain, Hypervisor

# As anyone but root, libvirtd keeps all its files in the user's folders, and timekits does not give
# sockets to the user of the machine's own libvirt.
AS_NOBODY = "unshare", "--user", "--map-user=65534", "--map-group=65534"


class Libvirtd:
    def __init__(self, log: Path) -> None:
        # Not beside the log, because a socket's path is limited to 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="lv.", dir="/tmp")
        home = Path(self._folder.name)
        (home / "libvirt").mkdir()
        (home / "libvirt/qemu.conf").write_text(
            'stdio_handler = "file"\nsecurity_driver = "none"\nmax_core = 0\n'
        )
        places = ("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME")
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [
                    *("setpriv", "--pdeathsig", "KILL", *AS_NOBODY),
                    # Its guests end with it. Their first process reaps them, as init would.
                    *("--pid", "--kill-child", "--mount-proc"),
                    *("bash", "-c", '"$0"; exit', find("libvirtd")),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"PATH": os.environ["PATH"], **dict.fromkeys(places, str(home))},
                start_new_session=True,
            )
        socket = home / "libvirt/libvirt-sock"
        wait_until(lambda: socket.exists() or self._process.poll() is not None, "libvirtd")
        assert self._process.poll() is None, log.read_text()
        self.uri = f"qemu+unix:///session?socket={socket}"
        self.hypervisor = Hypervisor(self.uri)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def define(
        self, name: str, devices: str = "", settings: str = "", machine: str = "pc"
    ) -> Domain:
        """As virt-install would: with no shared memory, and no channel for an agent."""
        return self.hypervisor.define(
            Definition(f"""
                <domain type="qemu">
                    <name>{name}</name>
                    <memory unit="MiB">256</memory>
                    <os><type arch="x86_64" machine="{machine}">hvm</type></os>
                    <features><acpi/></features>
                    {settings}
                    <devices>
                        <controller type="usb" model="none"/>
                        <memballoon model="none"/>
                        {devices}
                    </devices>
                </domain>
            """)
        )

    def names(self) -> set[str]:
        return {domain.name for domain in self.hypervisor.domains()}

    def clear(self) -> None:
        for domain in self.hypervisor.domains():
            domain.power_off()
        for domain in self.hypervisor.domains():
            if domain.is_saved():
                domain.discard_saved_memory()
            domain.handle.undefine()


class Host(Operator):
    """A target with a store, and a timekits that knows no libvirt but the test's."""

    launcher = AS_NOBODY

    def __init__(self, lab: Lab, libvirtd: Libvirtd) -> None:
        super().__init__(lab)
        self.libvirtd = libvirtd
        lab.cleanup.callback(libvirtd.clear)
        self.text("init", lab.image("store.img", 512))

    def start(self, *words, **settings):
        env = os.environ | {"LIBVIRT_DEFAULT_URI": self.libvirtd.uri}
        return super().start(*words, env=env, **settings)

    def sockets(self) -> list[str]:
        controllers = self.target.call("vhost_get_controllers")
        return sorted(Path(each["socket"]).name for each in controllers)

    def groups(self) -> dict[str, str]:
        listed = self.target.entries("bdev_tt_list")
        return {e["name"]: e["volume"]["group"] for e in listed if e["volume"]["group"]}

    def snapshots(self, volume: str) -> dict[str, int]:
        listed = self.target.entries("tt_snapshot_list", name=volume)
        return {entry["snapshot"]: entry["seq"] for entry in listed}

    def now(self) -> str:
        return f"seq:{self.target.call('bdev_tt_get_stats', name='store0')['newest']['seq']}"

    def start_until(self, request: bytes, *words):
        """Gives the process, which is then waiting for the reply to that request, and its relay."""
        relay = Relay(self.target)
        process = self.start("-s", relay.path, *words)
        relay.run_until(lambda: request in relay.requests)
        return process, relay


def file_disk(path: Path, name: str = "vda", more: str = "") -> str:
    return f"""
        <disk type="file" device="disk">
            <driver name="qemu" type="{path.suffix[1:]}"/>
            <source file="{path}"/>
            <target dev="{name}" bus="{"virtio" if name.startswith("vd") else "sata"}"/>
            {more}
        </disk>
    """
