# SPDX-License-Identifier: BSD-3-Clause
"""Splits a line, and reads its fields. A bad one raises ValueError with a message for the user."""

import csv
import re
from collections.abc import Mapping
from decimal import Decimal

from .request import MAX_ENTROPY, Op

_DECIMAL = re.compile(r"[-+]?(?:\d{1,20}[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d{1,2})?")
# A third zero could make it a thousand.
_WHOLE = re.compile(r"\+?(\d{1,20})(?:[.,]00?)?")
_SHOWN_LENGTH = 40


def quote(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_LENGTH else text[:_SHOWN_LENGTH] + "...")


def split(line: str) -> list[str]:
    """At the first of these that it has, since beside the others a comma may be a decimal one."""
    for delimiter in ";\t|,":
        if delimiter in line:
            break
    else:
        return line.split()
    if '"' not in line:
        return [field.strip() for field in line.split(delimiter)]
    try:
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise ValueError(str(error)) from None
    return [field.strip() for field in fields]


def whole(name: str, text: str) -> int:
    if text.isdecimal() and len(text) <= 20:
        return int(text)
    if match := _WHOLE.fullmatch(text):
        return int(match[1])
    if "e+" in text.lower() and _DECIMAL.fullmatch(text):
        value = decimal(name, text)
        if value.as_tuple().exponent == 0:
            return int(value)
        raise ValueError(f"{name} {quote(text)} may be rounded; save it with all its digits")
    raise ValueError(f"{name} {quote(text)} is not a whole number from 0 up, in plain digits")


def decimal(name: str, text: str) -> Decimal:
    if not _DECIMAL.fullmatch(text) or (value := Decimal(text.replace(",", "."))) < 0:
        raise ValueError(f"{name} {quote(text)} is not a number from 0 up")
    return value


def seconds(text: str) -> int:
    """Returns microseconds."""
    return round(decimal("time", text) * 1_000_000)


def entropy(text: str) -> int:
    value = decimal("entropy", text)
    if value > 1:
        raise ValueError(f"entropy {quote(text)} is not between 0 and 1")
    return round(value * MAX_ENTROPY)


def operation(text: str, names: Mapping[str, Op]) -> Op:
    try:
        return names[text.lower()]
    except KeyError:
        raise ValueError(f"operation {quote(text)} is not one of {', '.join(names)}") from None
