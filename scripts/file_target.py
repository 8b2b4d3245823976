# SPDX-License-Identifier: BSD-3-Clause
"""What `make run` and `make demo` share: a target whose base bdev is a file."""

import fcntl
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spdk_timetravel.nvme_tcp import NvmeError
from spdk_timetravel.target import RpcError, Target, TargetError

BASE = "base0"
VOLUME = "tt0"
BLOCK_SIZE = 4096


@contextmanager
def file_target(binary: Path, image: Path, size: int, *, keep: bool) -> Iterator[Target]:
    """Runs a target with `image` as the bdev BASE, making it a sparse file of `size` if it is new.

    Without `keep`, the image starts blank and is removed afterwards.
    The target is stopped however the block ends. Errors end the program with their message.
    """
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    log = image.with_name("tt_tgt.log")
    try:
        with _locked_image(image, size, keep):
            log.unlink(missing_ok=True)
            target = Target(binary, log)
            try:
                path = str(image.resolve())
                target.call("bdev_aio_create", name=BASE, filename=path, block_size=BLOCK_SIZE)
                target.call("bdev_wait_for_examine")
                yield target
            finally:
                if status := target.stop():
                    raise TargetError(f"The target ended with status {status}.")
    except (NvmeError, OSError, RpcError, TargetError) as error:
        sys.exit(f"{error}\nThe target's log is {log}.")


@contextmanager
def _locked_image(image: Path, size: int, keep: bool) -> Iterator[None]:
    image.parent.mkdir(parents=True, exist_ok=True)
    with image.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"{image} is in use: this command is already running. Stop that one first.")
        if not keep or image.stat().st_size == 0:
            file.truncate(0)
            file.truncate(size)
        try:
            yield
        finally:
            if not keep:
                image.unlink()
