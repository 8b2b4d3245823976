# SPDX-License-Identifier: BSD-3-Clause
"""Starts the installed service for its first store. Until then it would spin a core for nothing."""

import socket
import subprocess
import sys
from pathlib import Path

from ... import programs
from .. import display, options
from ..errors import Failure

_UNIT = "bdev-timetravel"
_SYSTEMD = Path("/run/systemd/system")


def start_if_absent(rpc_socket: str) -> None:
    is_services = programs.IS_INSTALLED and rpc_socket == options.SPDK_SOCKET
    if not (is_services and _SYSTEMD.is_dir() and _is_absent(rpc_socket)):
        return
    display.tell(f"starting the service {_UNIT}, now and at each boot")
    command = "systemctl", "enable", "--now", _UNIT
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode != 0:
        raise Failure(f"the service did not start. As root, see: journalctl -u {_UNIT}")


def _is_absent(rpc_socket: str) -> bool:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(rpc_socket)
        except OSError as error:
            return isinstance(error, FileNotFoundError | ConnectionRefusedError)
    return False
