# SPDX-License-Identifier: BSD-3-Clause
"""NBD servers for tests, the real clients, and a bare client that can do what those will not."""

import json
import socket
import struct
import subprocess
from pathlib import Path

from harness.volume import Volume

READ, WRITE, DISC, FLUSH, TRIM, CACHE, WRITE_ZEROES, BLOCK_STATUS = range(8)
OPT_EXPORT_NAME, OPT_GO, OPT_STRUCTURED_REPLY, OPT_SET_META_CONTEXT = 1, 7, 8, 10
ACK = 1
ERROR_BIT = 1 << 31


def run(*command: object, ok: bool = True) -> bytes:
    """The output of a program that succeeds; or with `ok` false, all that a failing one said."""
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=60, check=False)
    assert (done.returncode == 0) == ok, (done.stdout[-2000:], done.stderr)
    return done.stdout if ok else done.stdout + done.stderr


class Server:
    def __init__(self, volume: Volume, label: str = "nbd", **params: object) -> None:
        self.volume = volume
        # The test's own folder has too long a path.
        path = volume.target.socket_path.with_name(f"{label}.sock")
        params = {"name": volume.name, "socket": str(path), **params}
        self.reply = volume.target.call("tt_nbd_start", **params)
        self.path = Path(self.reply["socket"])
        self.uri = f"nbd+unix:///?socket={self.path}"

    def stop(self) -> None:
        assert self.volume.target.call("tt_nbd_stop", socket=str(self.path)) is True

    def connections(self) -> int:
        servers = self.volume.target.entries("tt_nbd_list")
        return next(each["connections"] for each in servers if each["socket"] == str(self.path))

    def contents(self) -> bytes:
        return run("nbdcopy", self.uri, "-")

    def info(self) -> dict:
        return json.loads(run("nbdinfo", "--json", "--no-content", self.uri))["exports"][0]

    def extents(self, context: str, state: int) -> list[tuple[int, int]]:
        listed = json.loads(run("nbdinfo", "--json", f"--map={context}", self.uri))
        return [(each["offset"], each["length"]) for each in listed if each["type"] == state]

    def qemu_io(self, *commands: str, ok: bool = True) -> bytes:
        words = [word for command in commands for word in ("-c", command)]
        mode = () if self.reply["writable"] else ("-r",)
        return run("qemu-io", "-f", "raw", "-d", "unmap", *mode, *words, self.uri, ok=ok)

    def connect(self, *, go: bool = True) -> "BareClient":
        client = BareClient(self.path)
        self.volume.lab.cleanup.callback(client.socket.close)
        if go:
            assert client.option(OPT_GO, bytes(6))[-1][0] == ACK
        return client


class BareClient:
    """Takes simple replies, as Linux's own client does."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        self.socket.connect(str(path))
        assert self.receive(18)[:16] == b"NBDMAGICIHAVEOPT"
        self.socket.sendall(struct.pack(">I", 1))

    def receive(self, size: int) -> bytes:
        """Less, if the server hangs up."""
        data = bytearray()
        try:
            while len(data) < size and (more := self.socket.recv(size - len(data))):
                data += more
        except ConnectionResetError:
            pass
        return bytes(data)

    def send_option(self, option: int, data: bytes = b"") -> None:
        self.socket.sendall(b"IHAVEOPT" + struct.pack(">II", option, len(data)) + data)

    def option(self, option: int, data: bytes = b"") -> list[tuple[int, bytes]]:
        self.send_option(option, data)
        replies: list[tuple[int, bytes]] = []
        while not replies or ACK < replies[-1][0] < ERROR_BIT:
            _, echoed, kind, length = struct.unpack(">QIII", self.receive(20))
            assert echoed == option
            replies.append((kind, self.receive(length)))
        return replies

    def send(
        self, command: int, offset: int = 0, length: int = 0, data: bytes = b"", flags: int = 0
    ) -> None:
        header = struct.pack(">IHHQQI", 0x25609513, flags, command, 7, offset, length)
        self.socket.sendall(header + data)

    def error(self) -> int:
        magic, error, cookie = struct.unpack(">IIQ", self.receive(16))
        assert (magic, cookie) == (0x67446698, 7)
        return error

    def ask(self, *request: int | bytes, flags: int = 0) -> int:
        self.send(*request, flags=flags)
        return self.error()

    def read(self, offset: int, length: int) -> bytes:
        assert self.ask(READ, offset, length) == 0
        return self.receive(length)
