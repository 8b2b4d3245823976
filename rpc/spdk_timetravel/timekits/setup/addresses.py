# SPDX-License-Identifier: BSD-3-Clause
"""Where an NVMe/TCP export listens, written as ADDRESS:PORT."""

import ipaddress
from urllib.parse import urlsplit

from ..errors import Failure

_NVME_PORT = 4420
LOOPBACK = f"127.0.0.1:{_NVME_PORT}"

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def split(text: str) -> tuple[Address, int]:
    """The port may be left out."""
    bare_ipv6 = text.count(":") > 1 and "[" not in text
    try:
        url = urlsplit(f"//[{text}]" if bare_ipv6 else f"//{text}")
        if url.port == 0 or url.path:
            raise ValueError
        return ipaddress.ip_address(url.hostname or ""), url.port or _NVME_PORT
    except ValueError:
        raise Failure(
            f"{text!r} is not an IP address with an optional port, such as 192.0.2.7:4420"
        ) from None


def address_text(address: object, port: object) -> str:
    return f"[{address}]:{port}" if ":" in str(address) else f"{address}:{port}"


def normal(text: str) -> str:
    return address_text(*split(text))
