# SPDX-License-Identifier: BSD-3-Clause
"""Finds a trace's files, and reads their lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Generator
from functools import partial
from pathlib import Path

from .request import TraceError

_RANSAP_NAME = re.compile(r"(?i)ata_(read|write)\.csv(\.gz)?")
# A spreadsheet's error, such as #VALUE!, makes a bad line instead.
_COMMENT = re.compile(r"\s*#(?![A-Z/0]+[!?]|N/A)")
_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_LINE = 1 << 16
# A spreadsheet saves an empty row as its delimiters, and tar pads a file with zeros.
_BLANK = ' \t\r\n\0\x1a,;"'


def files_of(path: Path) -> list[Path]:
    """A run of RanSAP is two files, and its folder or either one stands for both."""
    if path.is_dir():
        files = _ransap_files(path)
        if not files:
            raise TraceError(f"{path} is a folder, with no ata_read.csv or ata_write.csv of RanSAP")
        return sorted(files.values())
    if match := _RANSAP_NAME.fullmatch(path.name):
        return sorted((_ransap_files(path.parent) | {match[1].lower(): path}).values())
    return [path]


def _ransap_files(folder: Path) -> dict[str, Path]:
    """Of a file and its compressed copy, the first."""
    paths = sorted(folder.iterdir(), reverse=True)
    return {
        match[1].lower(): path for path in paths if (match := _RANSAP_NAME.fullmatch(path.name))
    }


def numbered_lines(path: Path) -> Generator[tuple[int, str], None, None]:
    """Leaves out blank lines and comments. The file is read once, so it may be a pipe."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        try:
            is_wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(stream, "utf-16" if is_wide else "utf-8", "replace") as text:
                for number, line in enumerate(iter(partial(text.readline, _LONGEST_LINE), ""), 1):
                    if len(line) == _LONGEST_LINE:
                        raise TraceError(f"it is no trace: line {number} is over 64 KiB long")
                    # Files that were joined have a byte order mark at the start of each.
                    bare = line.lstrip("\ufeff").rstrip("\n")
                    if bare.strip(_BLANK) and not _COMMENT.match(bare):
                        yield number, bare
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise TraceError(f"its gzip data is damaged or cut short: {error}") from None
