# SPDX-License-Identifier: BSD-3-Clause
"""Reads a guest's files across all its volumes, joined as its fstab joined them at a point."""

import argparse
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from .. import file_options
from ..client import Client
from ..errors import Failure
from ..filesystems.access import Files, VolumeFiles
from ..filesystems.base import FileSystem
from ..filesystems.candidates import Candidate
from ..filesystems.choice import Ambiguous, Chooser, NoFileSystem
from ..filesystems.fstab import names
from ..filesystems.mounts import GuestTree
from ..filesystems.problems import Unreadable
from ..filesystems.sandbox.keys import WrongKey
from ..filesystems.survey import Survey
from ..scratch import scratch_bdevs
from .definition import Disk


@contextmanager
def opened(
    client: Client, args: argparse.Namespace, disks: Mapping[str, Disk], at: str
) -> Iterator[Files]:
    """With --volume, that volume's files alone, as timekits restore has them."""
    with scratch_bdevs(client) as scratch, ExitStack() as stack:

        def open_volume(name: str) -> VolumeFiles:
            return stack.enter_context(file_options.open_volume(client, args, name, scratch))

        if args.volume:
            yield open_volume(args.volume).at(at)
            return
        files = _find_root(map(open_volume, disks), at)
        others = {name: disk for name, disk in disks.items() if name != files.volume}

        def on_other_disk(source: str) -> FileSystem | None:
            volumes = {name: open_volume(name) for name in others}
            points = {name: each.pin(f"seq:{files.seq}") for name, each in volumes.items()}
            # Only then may it need keys, or libguestfs.
            for deep in (False, True):
                for name, point in points.items():
                    is_it = partial(_is_named, source, others[name], point.survey)
                    if found := point.survey.search(is_it, deep=deep):
                        volumes[name].chooser = Chooser(found.name)
                        return volumes[name].at(f"seq:{files.seq}").fs
            return None

        if isinstance(files.fs, GuestTree):
            files.fs.on_other_disk = on_other_disk
        yield files


def _find_root(volumes: Iterable[VolumeFiles], at: str) -> Files:
    reasons = []
    for volume in volumes:
        try:
            files = volume.at(at)
        except WrongKey:
            raise
        except (NoFileSystem, Ambiguous, Unreadable) as error:
            reasons.append(f"{volume.volume}: {error}")
            continue
        if volume.chooser.has_root:
            return files
        reasons.append(f"{volume.volume} has other files")
    raise Failure(
        f"no volume has the guest's root file system ({'; '.join(reasons)}). "
        "Say where the file is with --volume, and where it goes with --output"
    )


def _is_named(source: str, disk: Disk, survey: Survey, found: Candidate) -> bool:
    if device := re.fullmatch(r"/dev/(vd[a-z]+)(\d{0,3})", source):
        return device[1] == disk.name and found.name == (device[2] or "0")
    if re.fullmatch(r"/dev/\w+", source):
        # names() would take the first disk's name for this one.
        return False
    if found.is_readable and not found.uuid:
        with suppress(Unreadable):
            return names(source, found, survey.peek(found))
    return names(source, found)
