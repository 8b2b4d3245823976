# SPDX-License-Identifier: BSD-3-Clause
"""Serve a volume or one of its points, and say how to connect

A volume is served for writing, in one way at a time. A point is read-only, and
does not expire while it is served. Run it again to see how to connect, or to
admit more hosts.

examples:
  timekits expose web --listen 192.0.2.7 --host nqn.2026-01.org.example:hv1
  timekits expose web --vhost
  timekits expose web --at '10 min ago' --nbd
"""

import argparse
import base64
import re
import shlex
import zlib
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from .. import display, groups, options
from ..client import Client, Json
from ..errors import Failure
from ..replication import state
from ..scratch import Scratch, scratch_bdevs
from ..setup import addresses, arguments, exports, live, saved
from ..setup.model import NBD, NVME, VHOST, Export

_SECRET = re.compile(rb"DHHC-1:0[0-3]:((?:[A-Za-z0-9+/=]{4})+):\s*")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("volume", help="a volume or a group")
    groups.add_option(parser)
    options.add_point(parser, "--at", help="serve this point, read-only")
    arguments.add_kinds(parser, NVME)
    nvme = parser.add_argument_group("for NVMe/TCP")
    nvme.add_argument(
        "--host",
        action="append",
        default=[],
        metavar="NQN",
        help="a host that may connect; may be repeated (default: a new name, on loopback)",
    )
    nvme.add_argument(
        "--listen",
        action="append",
        default=[],
        metavar="ADDRESS[:PORT]",
        help=f"may be repeated (default: {addresses.LOOPBACK})",
    )
    nvme.add_argument(
        "--secret", type=Path, metavar="FILE", help="the DH-CHAP secret that these hosts must have"
    )
    parser.add_argument(
        "--user", help="who may use a vhost or NBD socket (default for vhost: libvirt's QEMU user)"
    )


def run(client: Client, args: argparse.Namespace) -> display.Report:
    if args.kind != NVME and (args.host or args.listen or args.secret):
        raise Failure("--host, --listen and --secret are for --nvme")
    if args.kind == NVME and args.user:
        raise Failure("--user is for --vhost and --nbd")
    if args.secret and not args.host:
        raise Failure("name the hosts that have the secret, with --host")
    hosts = dict.fromkeys(args.host, _checked_secret(args.secret) if args.secret else None)
    settings = {"hosts": hosts, "listen": args.listen, "user": args.user}

    with saved.editing(client) as setup, scratch_bdevs(client) as scratch:
        setup.refuse_standby()
        volumes = groups.find(client, args.volume, whole_group=args.group).volumes
        seq = _instant(client, scratch, volumes, args.at)
        before = {served.name for served in live.served(client)}
        made: list[Export] = []
        try:
            for volume in volumes:
                made.append(exports.expose(client, setup, volume, args.kind, seq=seq, **settings))
                settings["hosts"] = hosts or made[0].hosts
        except Failure:
            for export in made:
                if export.name not in before:
                    exports.remove(client, setup, export, force=True)
            raise
    setup.warn_if_unsaved()
    described = [_describe(export) for export in made]
    return display.Report(
        {"exports": [data for data, _ in described], "saved": setup.folder is not None},
        [line for _, lines in described for line in lines],
    )


def _instant(
    client: Client, scratch: Scratch, volumes: tuple[str, ...], at: str | None
) -> int | None:
    """One for all the disks of a group, or None for the volumes themselves."""
    if any(state.is_replica(client.stats(volume)) for volume in volumes):
        # It changes under its reader, so it needs a point. Each disk's is at its own last change.
        return max(scratch.view(volume, at or "now").seq for volume in volumes)
    return scratch.view(volumes[0], at).seq if at else None


def _checked_secret(path: Path) -> str:
    """The target would find a bad one only when a host connects."""
    with path.open("rb") as file:
        match = _SECRET.fullmatch(file.read(256))
    try:
        key = base64.b64decode(match[1]) if match else b""
    except ValueError:
        key = b""
    if len(key) not in (36, 52, 68) or zlib.crc32(key[:-4]).to_bytes(4, "little") != key[-4:]:
        raise Failure(f"{path} is not a DH-CHAP secret. Make one with: nvme gen-dhchap-key")
    return str(path.absolute())


def _describe(export: Export) -> tuple[Json, list[str]]:
    data = asdict(export) | {"read_only": export.seq is not None}
    served = f"{export.subject} is served{'' if export.seq is None else ', read-only,'}"
    if export.kind == NBD:
        uri = f"nbd+unix:///?socket={quote(export.socket, safe='/@')}"
        return data | {"socket": export.socket, "uri": uri}, [
            f"{served} over NBD. For example:",
            f"  qemu-img info -f raw {shlex.quote(uri)}",
        ]
    if export.kind == VHOST:
        label = "disk" + (export.view_uuid or export.volume_uuid)[:8]
        chardev = f"socket,id={label},path={export.socket.replace(',', ',,')},reconnect=1"
        return data | {"socket": export.socket}, [
            f"{served} over vhost-user-blk. Give QEMU these options, with the guest's RAM as SIZE:",
            "  -m SIZE -object memory-backend-memfd,id=m,size=SIZE,share=on -numa node,memdev=m",
            f"  -chardev {shlex.quote(chardev)} -device vhost-user-blk-pci,chardev={label}",
        ]
    device = f"/dev/disk/by-id/nvme-uuid.{export.view_uuid or export.volume_uuid}"
    commands = [_connect(export, text, host) for host in export.hosts for text in export.addresses]
    return data | {"nqn": export.name, "connect": commands, "device": device}, [
        f"{served} over NVMe/TCP. Connect with:",
        *(f"  {command}" for command in commands),
        f"The disk is then {device}",
    ]


def _connect(export: Export, text: str, host: str) -> str:
    address, port = addresses.split(text)
    where = "ADDRESS" if address.is_unspecified else str(address)
    words = ["nvme", "connect", "-t", "tcp", "-a", where, "-s", str(port), "-n", export.name]
    words += ["--hostnqn", host]
    if host.startswith(exports.HOST_NQN_PREFIX):
        # Linux refuses a second NQN with the id that it has used for the first.
        words += ["--hostid", host.removeprefix(exports.HOST_NQN_PREFIX)]
    secret = export.hosts[host]
    return shlex.join([*words, "--ctrl-loss-tmo=-1"]) + (
        f' --dhchap-secret "$(cat {shlex.quote(secret)})"' if secret else ""
    )
