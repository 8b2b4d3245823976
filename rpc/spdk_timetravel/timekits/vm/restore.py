# SPDX-License-Identifier: BSD-3-Clause
"""Put an old version of a file back into the running guest, through its agent

The file gets its old owner, mode and time. If there is a file at its path now,
the old version goes beside it as NAME.restored-SEQ, unless you give --replace.
The guest must be one with /bin/sh, such as Linux.

examples:
  timekits vm restore web-vm /etc/nginx/nginx.conf --at '10 min ago'
  timekits vm restore web-vm /srv/www/index.html --at snap:monday --replace
"""

import argparse
import posixpath
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

from .. import alerts, display, file_options, interrupts, options
from ..client import Client
from ..errors import Failure
from ..filesystems.base import FileSystem
from ..filesystems.entry import Entry, Kind
from ..filesystems.mounts import as_mounted
from ..filesystems.paths import rebased, resolve
from ..filesystems.problems import Unreadable
from ..filesystems.runs import pieces
from ..groups import Subject
from ..progress import Progress
from . import coverage, guest_files
from .agent import Agent, shortened
from .hypervisor import Domain

_KIND_OF = """
    if [ -d "$1" ]; then echo directory; elif [ -e "$1" ] || [ -L "$1" ]; then echo file; fi
"""
_SET_ATTRIBUTES = 'chown "$2" "$1" && chmod "$3" "$1" && TZ=UTC0 touch -m -t "$4" "$1"'
# With -n, mv succeeds even if it moves nothing.
_PUT_IN_PLACE = """
    set -e
    sync "$4" 2>/dev/null || sync
    [ -d "$2" ] || mv "$3" "$1" "$2"
    if [ -e "$1" ]; then echo "something else has appeared at $2" >&2; exit 1; fi
    if command -v restorecon >/dev/null; then restorecon -R "$2" || true; fi
    sync "$2" 2>/dev/null || sync
"""
_SYNC_SEC = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="the file, as the guest names it")
    options.add_point(parser, "-a", "--at", help="the point (default: the alert's clean point)")
    parser.add_argument("--replace", action="store_true", help="overwrite the file that is there")
    parser.add_argument("-o", "--output", metavar="PATH", help="another path for it in the guest")
    parser.add_argument(
        "--volume", help="look for the path on this volume alone, and not through the guest's fstab"
    )
    file_options.add_arguments(parser)


def run(client: Client, domain: Domain, args: argparse.Namespace) -> display.Report:
    covered, subject = coverage.protected(client, domain, args)
    _check_options(args, domain, subject.volumes)
    guest = _GuestFiles(Agent(domain))
    try:
        guest.check_usable()
    except Failure as failure:
        raise Failure(f"{failure}. timekits restore copies files out without an agent") from None
    at = args.at or f"seq:{_clean_seq(client, subject, args)}"

    with guest_files.opened(client, args, covered.disks, at) as files:
        path, entry = files.find(args.path, follow=True)
        _check_file(path, entry)
        wanted = _as_text(args.output or path)
        destination = _choose_name(guest, wanted, files.seq, replaces=args.replace)
        missing = guest.missing_folders(destination)
        if missing and args.output:
            raise Failure(f"the guest has no directory {missing[0]}")
        folders = {name: as_mounted(files.fs, resolve(files.fs, name)[1]) for name in missing}
        try:
            if files.fs.xattrs(entry):
                display.warn(f"{path} is restored without its ACLs and extended attributes")
            guest.put(destination, entry, _parts(files.fs, entry), folders, replaces=args.replace)
        except Unreadable as error:
            raise Failure(f"{path}: {error}") from None

    lines = [
        f"Restored {path} from seq:{files.seq} to {destination} in {domain.name}: "
        f"{display.size(entry.size)}."
    ]
    if destination != wanted:
        lines.append(f"{wanted} is left as it is. --replace overwrites it.")
    data = {"domain": domain.name, "seq": files.seq, "path": path, "output": destination}
    return display.Report(data | entry.as_json() | {"made_directories": missing}, lines)


def _check_options(args: argparse.Namespace, domain: Domain, volumes: tuple[str, ...]) -> None:
    if args.output is not None:
        if not args.output.startswith("/") or args.output.endswith("/"):
            raise Failure("--output must be the full path of a file in the guest")
        args.output = posixpath.normpath("/" + args.output.lstrip("/"))
    if args.volume and args.volume not in volumes:
        raise Failure(f"{domain.name} has no volume {args.volume}. It has {', '.join(volumes)}")
    if args.partition is not None and not args.volume:
        raise Failure("--partition needs --volume")
    if args.volume and not args.output:
        raise Failure("with --volume, say where in the guest the file goes with --output")


def _clean_seq(client: Client, subject: Subject, args: argparse.Namespace) -> int:
    attacks = [
        each for each in alerts.unacknowledged(client, subject.volumes[0]) if "clean" in each
    ]
    if not attacks:
        raise Failure(
            f"{subject.title} has no unacknowledged ransomware alert to take a clean point from. "
            "Give --at POINT: timekits log lists a file's versions"
        )
    return int(attacks[0]["clean"]["seq"])


def _check_file(path: str, entry: Entry) -> None:
    if entry.kind == Kind.UNREADABLE:
        raise Failure(f"{path}: {entry.error}")
    if entry.kind != Kind.FILE:
        raise Failure(f"{path} is a {entry.kind}, not a file. timekits restore copies whole trees")


def _as_text(path: str) -> str:
    try:
        path.encode()
    except UnicodeEncodeError:
        raise Failure(f"the agent takes only UTF-8, unlike {path}. Give --output") from None
    return path


def _choose_name(guest: "_GuestFiles", path: str, seq: int, *, replaces: bool) -> str:
    kind = guest.kind_of(path)
    if kind == "directory":
        raise Failure(f"{path} is a directory in the guest. Give a file's path with --output")
    if not kind or replaces:
        return path
    beside = f"{path}.restored-{seq}"
    if guest.kind_of(beside):
        raise Failure(f"the guest already has {beside}. Give another path with --output")
    return beside


def _parts(fs: FileSystem, entry: Entry) -> Iterator[tuple[int, bytes]]:
    layout = fs.layout(entry)
    end = 0
    with Progress("Restoring", layout.data_bytes) as progress:
        for offset, length in (piece for extent in layout.data for piece in pieces(*extent)):
            yield offset, fs.read(entry, layout, offset, length)
            progress.advance(length)
            end = offset + length
    if end < entry.size:
        yield entry.size - 1, b"\0"


class _GuestFiles:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def check_usable(self) -> None:
        self._agent.ping()
        self._shell("run /bin/sh", "true")

    def kind_of(self, path: str) -> str:
        """Empty if there is nothing."""
        return self._shell(f"look at {path}", _KIND_OF, path).strip()

    def missing_folders(self, path: str) -> list[str]:
        """Those on the way to it, from the top."""
        missing: list[str] = []
        while (path := posixpath.dirname(path)) != "/" and self.kind_of(path) != "directory":
            missing.insert(0, path)
        return missing

    def put(
        self,
        path: str,
        entry: Entry,
        parts: Iterable[tuple[int, bytes]],
        folders: dict[str, Entry],
        *,
        replaces: bool,
    ) -> None:
        """The file appears whole or not at all, and so do the folders that it needs."""
        top = next(iter(folders), path)
        parent = posixpath.dirname(top)
        with self._staging(parent) as staging:
            staged = partial(rebased, old=parent, new=staging)
            self._shell("make a directory", 'mkdir -p "$1"', posixpath.dirname(staged(path)))
            self._agent.write(staged(path), parts)
            for name, each in reversed([*folders.items(), (path, entry)]):
                self._set_attributes(staged(name), each)
            interrupts.check()
            words = staged(top), top, "-f" if replaces else "-n", staged(path)
            self._shell(f"put {path} in place", _PUT_IN_PLACE, *words, timeout_sec=_SYNC_SEC)

    @contextmanager
    def _staging(self, parent: str) -> Iterator[str]:
        """The agent makes files that everyone can write to, so they start where nobody can look."""
        folder = posixpath.join(parent, f".timekits-{secrets.token_hex(6)}")
        self._shell(f"write in {parent}", 'mkdir -m 700 "$1"', folder)
        try:
            yield folder
        finally:
            try:
                self._shell("remove it", 'rm -rf "$1"', folder)
            except Failure as failure:
                display.warn(f"the guest is left with the temporary directory {folder}: {failure}")

    def _set_attributes(self, path: str, entry: Entry) -> None:
        time = f"{datetime.fromisoformat(entry.mtime):%Y%m%d%H%M.%S}"
        owner, mode = f"{entry.uid}:{entry.gid}", f"{entry.mode:05o}"
        self._shell("set the owner, mode and time", _SET_ATTRIBUTES, path, owner, mode, time)

    def _shell(self, doing: str, script: str, *words: str, timeout_sec: float = 60) -> str:
        result = self._agent.shell(script, *words, timeout_sec=timeout_sec)
        if result.code != 0:
            reason = shortened(result.errors) or f"exit code {result.code}"
            raise Failure(f"the guest could not {doing}: {reason}")
        return result.output
