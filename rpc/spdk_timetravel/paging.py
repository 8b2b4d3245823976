# SPDX-License-Identifier: BSD-3-Clause
"""Prints a list reply whole, following its cursor."""

import json
from collections.abc import Callable, Iterator
from typing import Any

Call = Callable[[dict[str, Any]], Any]

# SPDK's client parses a reply afresh after every 4 KiB that arrives, so large pages are slow.
_PAGE_ENTRIES = 1000
_PAGE_ENTRIES_WITH_DATA = 32


def pages(call: Call, params: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields replies until the list ends, or until they hold `limit` entries between them."""
    page_entries = _PAGE_ENTRIES_WITH_DATA if params.get("data") else _PAGE_ENTRIES
    wanted = params.get("limit", float("inf"))
    while wanted > 0:
        page = call({**params, "limit": min(wanted, page_entries)})
        # With rpc.py's own --dry-run, nothing is sent and there is no reply.
        if page is None:
            return
        yield page
        if "next_cursor" not in page:
            return
        wanted -= len(page["entries"])
        params = {**params, "cursor": page["next_cursor"]}


def print_list(call: Call, params: dict[str, Any]) -> None:
    """Prints one JSON object, as the pages arrive, since a history can be larger than memory."""
    page = None
    separator = ""
    # Each page of bdev_tt_list has only the stores of its own entries.
    stores: dict[str, Any] = {}
    for number, page in enumerate(pages(call, params)):
        if number == 0:
            print('{\n  "entries": [', end="")
        for entry in page["entries"]:
            print(f"{separator}\n    {json.dumps(entry)}", end="")
            separator = ","
        stores |= {store["store_uuid"]: store for store in page.get("stores", ())}
    if page is None:
        return
    print("\n  ]" if separator else "]", end="")
    for name, value in (page | ({"stores": [*stores.values()]} if stores else {})).items():
        if name != "entries":
            print(f",\n  {json.dumps(name)}: {json.dumps(value)}", end="")
    print("\n}")
