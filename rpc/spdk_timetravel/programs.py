# SPDX-License-Identifier: BSD-3-Clause
"""What depends on how the tools were installed: the RPC command's name, and where the version is.

A message names that command with RPC, or with options.command_line(args, "rpc.py", ...).
"""

from pathlib import Path

# `make install` copies a checkout's layout, but not its Makefile. pip copies only the package.
_ROOT = Path(__file__).resolve().parents[2]
_IS_FROM_PIP = not (_ROOT / "scripts/rpc.py").is_file()
IS_INSTALLED = not _IS_FROM_PIP and not (_ROOT / "Makefile").is_file()

if _IS_FROM_PIP:
    RPC = "spdk-rpc --plugin spdk_timetravel"
elif IS_INSTALLED:
    RPC = "tt_rpc"
else:
    RPC = "rpc.py"


def version() -> str:
    # Both are slow to import, and few runs need them.
    import tomllib
    from importlib import metadata

    if _IS_FROM_PIP:
        return metadata.version("spdk-timetravel")
    return str(tomllib.loads((_ROOT / "pyproject.toml").read_text())["project"]["version"])


def version_line(program: str) -> str:
    return f"{program} (bdev_timetravel) {version()}"
