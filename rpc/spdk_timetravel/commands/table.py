# SPDX-License-Identifier: BSD-3-Clause
"""What the table of commands is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

# Takes a method and its parameters.
Caller = Callable[[str, dict[str, Any]], Any]


@dataclass(frozen=True)
class Value:
    """A kind of value: what --help calls it, and how to read it."""

    metavar: str
    parse: Callable[[str], object]
    # It is read as a list, and repeating the option adds to that.
    is_list: bool = False


class Switch(Enum):
    """An option that takes no value."""

    FLAG = auto()  # --force sends true.
    ON_OFF = auto()  # --history sends true, and --no-history false.


@dataclass(frozen=True)
class Param:
    """An RPC parameter. Its option is its name, dashed; one that is left out is not sent."""

    name: str
    kind: Value | Switch
    help: str
    short: str | None = None
    required: bool = False
    positional: bool = False


@dataclass(frozen=True)
class Command:
    method: str
    help: str
    params: tuple[Param, ...]
    example: str
    details: str = ""
    # The reply is a list that comes in pages.
    paged: bool = False
    # The call takes as long as the store is large, so it has no timeout unless -t gives one.
    slow: bool = False
    # Lines for standard error, from the parameters and the reply. It may make more calls.
    remarks: Callable[[Caller, dict[str, Any], dict[str, Any]], list[str]] | None = None
