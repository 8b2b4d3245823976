# SPDX-License-Identifier: BSD-3-Clause
"""A target that counts as another host's."""

import os
import shlex
from collections.abc import Sequence

from harness.lab import Lab, binary
from spdk_timetravel.target import Target


def start_apart(
    lab: Lab, namespaces: list[str], preparation: str, args: Sequence[str] = ()
) -> Target:
    """Starts a target with its own folder of locks."""
    script = lab.folder / "apart"
    inside = f'{preparation} && mount -t tmpfs none /var/tmp && exec "$@"'
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *namespaces, "--mount", *as_root]
    command = [*unshare, "sh", "-c", inside, "sh", str(binary("tt_tgt"))]
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    script.chmod(0o755)
    return lab.start(str(script), args=args)
