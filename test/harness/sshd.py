# SPDX-License-Identifier: BSD-3-Clause
"""A real sshd that takes one key. ssh starts it for each connection, so it needs no port."""

import os
import shlex
import subprocess
from pathlib import Path

HOST = "replica.invalid"


def ssh_config(folder: Path, forced_command: list[object]) -> Path:
    """Returns the file to give ssh with -F."""
    for name in ("host_key", "user_key"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True
        )
    command = shlex.join(map(str, forced_command))
    key = (folder / "user_key.pub").read_text()
    (folder / "authorized_keys").write_text(f'restrict,command="{command}" {key}')
    (folder / "known_hosts").write_text(f"{HOST} {(folder / 'host_key.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"HostKey {folder}/host_key\nAuthorizedKeysFile {folder}/authorized_keys\nStrictModes no\n"
    )
    if os.geteuid() == 0:
        # Its service would make this.
        Path("/run/sshd").mkdir(mode=0o755, exist_ok=True)
    (folder / "ssh_config").write_text(
        f"ProxyCommand /usr/sbin/sshd -i -f {folder}/sshd_config -E {folder}/sshd.log\n"
        f"IdentityFile {folder}/user_key\nIdentityAgent none\n"
        f"UserKnownHostsFile {folder}/known_hosts\nBatchMode yes\n"
    )
    return folder / "ssh_config"
