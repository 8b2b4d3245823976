# SPDX-License-Identifier: BSD-3-Clause
"""Runs qemu-img. It is always told each image's format, so that it guesses none."""

import json
import os
import re
import select
import subprocess
import tempfile
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from . import interrupts, pipes
from .errors import Failure
from .progress import Progress

# The exit codes of its check: sound, only wasteful, and a format that it cannot check.
_PASSES = (0, 3, 63)
# That of its comparison, for images that it could read.
_DIFFERENT = 1
_MOST_ERROR_LINES = 3


class QemuError(Failure):
    """The message is qemu-img's own."""


@dataclass(frozen=True)
class Image:
    # An absolute path, which it cannot take for an option or a protocol; or an NBD address.
    location: str
    driver: str = "raw"

    @classmethod
    def served_at(cls, socket: Path) -> Self:
        return cls(f"nbd+unix:///?socket={quote(os.fsencode(socket))}")


def describe(image: Image, *options: str) -> Any:
    return _ask("info", image, *options)


def extents(image: Image) -> Any:
    return _ask("map", image)


def check(image: Image) -> None:
    _run(["check", "-q", "-f", image.driver, image.location], lambda _: None, _PASSES)


def convert(source: Image, target: Image, options: Sequence[str], label: str, size: int) -> None:
    """The size is only for the progress bar."""
    formats = "-f", source.driver, "-O", target.driver
    words = ["convert", "-p", *formats, *options, source.location, target.location]
    _run_with_progress(words, label, size)


def is_same(first: Image, second: Image, label: str, size: int) -> bool:
    """As a guest would read them. The longer one may end in zeroes."""
    formats = "-f", first.driver, "-F", second.driver
    words = ["compare", "-p", *formats, first.location, second.location]
    return _run_with_progress(words, label, size, (0, _DIFFERENT)) == 0


def _run_with_progress(
    words: Sequence[str], label: str, size: int, passes: Container[int] = (0,)
) -> int:
    done = 0

    def follow(output: bytes) -> None:
        nonlocal done
        for percent in re.findall(rb"\(([\d.]+)/100%\)", output):
            earlier, done = done, int(size * float(percent) / 100)
            progress.advance(done - earlier)

    with Progress(label, size) as progress:
        return _run(words, follow, passes)


def _ask(command: str, image: Image, *options: str) -> Any:
    output = bytearray()
    _run([command, "--output=json", *options, "-f", image.driver, image.location], output.extend)
    return json.loads(output.decode(errors="surrogateescape"))


def _run(words: Sequence[str], take: Callable[[bytes], None], passes: Container[int] = (0,)) -> int:
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                ["qemu-img", *words],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        except FileNotFoundError:
            raise Failure(
                "qemu-img is not installed, and every format but raw needs it. "
                "Its Debian package is qemu-utils"
            ) from None
        with process:
            assert process.stdout
            try:
                while output := _read(process.stdout.fileno()):
                    take(output)
            except BaseException:
                process.kill()
                raise
        # Ctrl-C reaches it too.
        interrupts.check()
        if process.returncode not in passes:
            errors.seek(0)
            lines = errors.read(4096).decode(errors="replace").splitlines()[:_MOST_ERROR_LINES]
            said = "; ".join(line.removeprefix("qemu-img: ").rstrip(".") for line in lines)
            raise QemuError(said or f"qemu-img ended with code {process.returncode}")
        return process.returncode


def _read(descriptor: int) -> bytes:
    pipes.wait(descriptor, select.POLLIN)
    return os.read(descriptor, 1 << 16)
