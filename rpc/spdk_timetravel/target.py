# SPDX-License-Identifier: BSD-3-Clause
"""Runs a private tt_tgt for the demo and the tests.

It needs no hugepages, and shares no socket, port, lock or file with any other target.
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .nvme_tcp import NvmeHost

LOOPBACK = "127.0.0.1"
_TIMEOUT_SEC = 120


class TargetError(Exception):
    """The target did not start, stop or answer."""


class RpcError(Exception):
    """The target refused a call."""

    def __init__(self, method: str, code: int, message: str) -> None:
        super().__init__(f"{method}: {message}")
        self.code = code
        self.message = message


@dataclass(frozen=True)
class Export:
    """Where a host finds a bdev over NVMe/TCP, on loopback."""

    nqn: str
    port: int

    def connect(self) -> NvmeHost:
        return NvmeHost(self.port, self.nqn, LOOPBACK)


def private_options(reactors: int = 1) -> list[str]:
    """Options that let any SPDK application run beside others on an ordinary machine."""
    # Reactors may use any CPU. Pinned, those of every target would all spin on the first.
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    lcores = ",".join(map(str, range(reactors)))
    return [
        *("--no-huge", "--mem-size", "2048", "--no-pci"),
        # Through the mask, because an application with a default mask refuses --lcores itself.
        *(f"--cpumask=--lcores=({lcores})@({cpus})", "--disable-cpumask-locks"),
        # A killed application would leave its trace file in /dev/shm.
        *("--num-trace-entries", "0"),
    ]


class Target:
    """One process of `binary`, started at once, with its output appended to `log_path`.

    As a context manager, it stops the process on the way out.
    """

    def __init__(
        self,
        binary: Path,
        log_path: Path,
        *,
        reactors: int = 1,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.log_path = log_path
        # Not beside the log, because a socket's path is limited to 107 bytes.
        self._folder = tempfile.TemporaryDirectory(prefix="tt_tgt.")
        self.socket_path = Path(self._folder.name, "rpc.sock")
        # A target that outlived its parent would spin on a core for ever.
        command = ["setpriv", "--pdeathsig", "KILL", str(binary), *private_options(reactors)]
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [*command, "--rpc-socket", str(self.socket_path), *args],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # RUNTIME_DIRECTORY is where DPDK puts its files.
                env={**os.environ, "RUNTIME_DIRECTORY": self._folder.name, **(env or {})},
                start_new_session=True,
            )
        try:
            self._wait_until_ready(initialized="--wait-for-rpc" not in args)
        except BaseException:
            self.kill()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def call(self, method: str, /, **params: object) -> Any:
        """Returns the result of an RPC, or raises RpcError."""
        request: dict[str, object] = {"jsonrpc": "2.0", "id": 1, "method": method}
        if params:
            request["params"] = params
        try:
            reply = json.loads(self._exchange(json.dumps(request).encode()))
        except (OSError, ValueError) as error:
            raise self._failure(f"did not answer {method} ({error})") from error
        if "error" in reply:
            raise RpcError(method, reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    def entries(self, method: str, /, **params: object) -> list[dict[str, Any]]:
        """Returns all the entries of a list RPC, following its cursor."""
        page = self.call(method, **params)
        entries: list[dict[str, Any]] = page["entries"]
        while "next_cursor" in page:
            page = self.call(method, **{**params, "cursor": page["next_cursor"]})
            entries += page["entries"]
        return entries

    def export(self, bdev: str, port: int | None = None) -> Export:
        """Exports a bdev as a subsystem of its own, on a free port unless one is given."""
        if not self.call("nvmf_get_transports"):
            self.call("nvmf_create_transport", trtype="TCP")
        nqn = _nqn(bdev)
        self.call("nvmf_create_subsystem", nqn=nqn, allow_any_host=True)
        try:
            self.call("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": bdev})
            return Export(nqn, self._listen(nqn, port) if port else self._listen_anywhere(nqn))
        except RpcError:
            self.unexport(bdev)
            raise

    def unexport(self, bdev: str) -> None:
        """Disconnects the bdev's hosts and lets go of it."""
        self.call("nvmf_delete_subsystem", nqn=_nqn(bdev))

    def stop(self) -> int:
        """Shuts the target down cleanly, if it still runs, and returns its exit code."""
        self._process.terminate()
        try:
            return self._process.wait(_TIMEOUT_SEC)
        except subprocess.TimeoutExpired:
            raise self._failure(f"did not stop within {_TIMEOUT_SEC} s") from None
        finally:
            self.kill()

    def kill(self) -> None:
        """Ends the target with SIGKILL, as a crash would."""
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def _wait_until_ready(self, initialized: bool) -> None:
        deadline = time.monotonic() + _TIMEOUT_SEC
        while True:
            try:
                self.call("framework_wait_init" if initialized else "spdk_get_version")
            except TargetError:
                if not self.running or time.monotonic() > deadline:
                    raise self._failure("did not start") from None
                time.sleep(0.02)
            else:
                return

    def _exchange(self, request: bytes) -> bytes:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_TIMEOUT_SEC)
            connection.connect(str(self.socket_path))
            connection.sendall(request)
            # SPDK writes each reply as one line.
            with connection.makefile("rb") as reader:
                return reader.readline()

    def _listen(self, nqn: str, port: int) -> int:
        address = {"trtype": "TCP", "adrfam": "IPv4", "traddr": LOOPBACK, "trsvcid": str(port)}
        self.call("nvmf_subsystem_add_listener", nqn=nqn, listen_address=address)
        return port

    def _listen_anywhere(self, nqn: str) -> int:
        # Both sockets have SO_REUSEADDR and this one never listens, so the target can bind the
        # port while this one keeps the kernel from handing it to another process.
        with socket.socket() as holder:
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((LOOPBACK, 0))
            return self._listen(nqn, holder.getsockname()[1])

    def _failure(self, what: str) -> TargetError:
        tail = "\n".join(self.log().splitlines()[-30:])
        code = self._process.poll()
        state = "still running" if code is None else f"exit code {code}"
        return TargetError(f"The target {what}; {state}. The end of {self.log_path}:\n{tail}")


def _nqn(bdev: str) -> str:
    return f"nqn.2016-06.io.spdk:{bdev}"
