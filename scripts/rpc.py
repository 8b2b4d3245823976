#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""SPDK's rpc.py, with the time-travel commands added."""

import os
import sys

from checkout import CHECKOUT, find_spdk, use_environment


def main() -> None:
    use_environment()
    script = find_spdk() / "scripts/rpc.py"
    if not script.is_file():
        sys.exit(f"{script} does not exist. Run make in {CHECKOUT}, or set SPDK_ROOT to your SPDK.")
    sys.path.insert(0, str(CHECKOUT / "rpc"))
    try:
        from spdk_timetravel import rpc_script

        rpc_script.main(script)
        sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit("Interrupted. A call that the target has already received still goes ahead.")
    except BrokenPipeError:
        # The reader, such as head, has seen enough. Python would complain again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


if __name__ == "__main__":
    main()
