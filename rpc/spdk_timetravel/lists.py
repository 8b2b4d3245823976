# SPDX-License-Identifier: BSD-3-Clause
"""Reads the lists that some RPCs take, from items with commas between them."""

from .quantities import parse_bytes, parse_count, parse_integer


def parse_lbas(text: str) -> list[int]:
    """Block addresses such as 0,2048."""
    return [parse_integer(item) for item in text.split(",")]


def parse_names(text: str) -> list[str]:
    """Names such as db-data,db-log."""
    if "" in (names := text.split(",")):
        raise ValueError(f"{text!r} has an empty name. Put one comma between each two")
    return names


def parse_block_ranges(text: str) -> list[dict[str, int]]:
    """Ranges such as 0:2048:8,16:4096:8."""
    return [
        {"src_lba": parse_integer(src), "dst_lba": parse_integer(dst), "count": parse_count(count)}
        for src, dst, count in _fields(text, "SRC_LBA:DST_LBA:COUNT", "0:2048:8")
    ]


def parse_byte_ranges(text: str) -> list[dict[str, int]]:
    """Ranges such as 0:4k,1G:512M."""
    return [
        {"offset": parse_bytes(offset), "length": parse_bytes(length)}
        for offset, length in _fields(text, "OFFSET:LENGTH", "1GiB:64MiB")
    ]


def _fields(text: str, form: str, example: str) -> list[list[str]]:
    items = text.split(",")
    for item in items:
        if item.count(":") != form.count(":"):
            raise ValueError(f"{item!r} is not {form}, such as {example}")
    return [item.split(":") for item in items]
