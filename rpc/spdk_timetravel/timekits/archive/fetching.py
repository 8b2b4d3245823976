# SPDX-License-Identifier: BSD-3-Clause
"""Feeds an archive's objects to replicas, from wherever those stand."""

import io
from collections import Counter
from contextlib import closing
from operator import itemgetter

from ..client import Client, Json
from ..errors import Failure, Refusal
from ..progress import Progress
from ..replication import matching, replicas, state
from ..replication.chunks import Input
from ..replication.receiving import Receiver
from ..replication.settings import Settings
from . import streams
from .catalog import Catalog, Generation
from .encryption import Keys
from .goal import with_points
from .objects import Header
from .storage import Damage

_COUNTS = (
    *("changes", "data_bytes", "snapshots", "purges"),
    *("gaps", "skipped_snapshots", "adjusted_times", "lost_pages"),
)


class Fetch:
    def __init__(self, client: Client, name: str, keys: Keys, settings: Settings) -> None:
        self._client = client
        self._name = name
        self._keys = keys
        self._receiver = Receiver(client, name, settings)
        self.totals = Counter(dict.fromkeys(("objects", *_COUNTS), 0))
        self.problems: list[str] = []
        # The last object that the target has accepted.
        self.last: Header | None = None
        for volume in self.volumes():
            if not state.is_replica(volume):
                raise Failure(
                    f"{volume['name']} exists, and is not a replica. Fetch under another name"
                )

    def volumes(self) -> list[Json]:
        return matching.under(self._name, replicas.volumes(self._client))

    def reached(self) -> Json | None:
        """The source's last point that the replicas have."""
        points = filter(None, (each["replication"].get("reached") for each in self.volumes()))
        return min(points, key=itemgetter("seq"), default=None)

    def _position(self) -> int:
        return int(reached["seq"]) if (reached := self.reached()) else 0

    def take_all(self, catalog: Catalog) -> bool:
        """Damage ends a generation, and the next goes on after a gap. True if it got to the end."""
        generations = with_points(catalog)
        end = max(last.reached_seq for _, last in generations)
        has_end = False
        for generation, last in generations:
            # Even a replica that has it all gets an object, so the target checks whose it is.
            if last.reached_seq >= min(self._position(), end):
                has_end |= self.take(generation, generation.length - 1) and last.reached_seq == end
        for generation in catalog.generations:
            # With its last header gone, nothing says how far it went.
            is_unknown = generation.last is None or generation.last.number < generation.length - 1
            if is_unknown and generation.evident_problems()[-1] not in self.problems:
                self.problems.append(generation.evident_problems()[-1])
        if self.totals["gaps"]:
            self.problems += catalog.problems_between()
        return has_end

    def take(self, generation: Generation, last_object: int) -> bool:
        """False if there was damage, which is then among the problems."""
        numbers = range(min(self._first_needed(generation), last_object), last_object + 1)
        size = sum(entry.size for number, entry in generation.entries.items() if number in numbers)
        with (
            Progress(f"Fetching generation {generation.number}", size) as progress,
            closing(generation.read_each(numbers)) as objects,
        ):
            try:
                for found in objects:
                    if isinstance(found, Damage):
                        raise found
                    self._receive(*found)
                    progress.advance(generation.entries[found[0].number].size)
            except Damage as damage:
                self.problems.append(str(damage))
                return False
        return True

    def _first_needed(self, generation: Generation) -> int:
        position = self._position()
        if generation.last and position >= generation.last.first_seq:
            return _first_reaching(generation, position)
        token = self._receiver.token()
        if token is None:
            return 0
        return generation.first_where(
            lambda header: header.first_seq > 0 or not streams.has_base_up_to(token, header.token)
        )

    def _receive(self, header: Header, stored: bytes) -> None:
        stream = self._keys.decrypt(header.name, stored, header.recipients)
        try:
            result = self._receiver.receive(Input(io.BytesIO(stream).read))
        except Refusal as refusal:
            raise Failure(f"{self._name} cannot take {header.name}: {refusal}") from None
        self.totals.update({"objects": 1} | {name: result[name] for name in _COUNTS})
        self.last = header


def _first_reaching(generation: Generation, seq: int) -> int:
    """Damage before it does not matter, since the replicas have what is there."""
    number = generation.first_where(lambda header: header.reached_seq >= seq)
    for later in sorted(each for each in generation.entries if each >= number):
        try:
            if generation.head(later).header.reached_seq >= seq:
                break
            number = later + 1
        except Damage:
            continue
    return number
