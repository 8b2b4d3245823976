# SPDX-License-Identifier: BSD-3-Clause
"""What one destination has been told, and what it is still owed.

A message is saved, with the note that it has been seen, before it is sent. It is removed only
after it has been taken. So a crash can repeat a message, and cannot lose one.
"""

import fcntl
import hashlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from ..display import tell, warn
from ..errors import Failure
from . import messages
from .destinations import Destination, attempt
from .messages import Message
from .target import Look

_LONGEST_PAUSE_SEC = 60


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failure(
                f"another timekits watch is using {folder}. Give each its own --state"
            ) from None
        yield


class Outbox:
    def __init__(self, destination: Destination, folder: Path) -> None:
        self.destination = destination
        self.delivered = self.failures = 0
        self.waiting: list[Message] = []
        # By store. A crash can make a store use an id again, so an alert's time is part of it.
        self._seen: dict[str, list[str]] = {}
        # Those whose end is still to be told, by subject.
        self._troubles: dict[str, Message] = {}
        digest = hashlib.sha256(os.fsencode(destination.identity)).hexdigest()
        self._path = folder / f"{digest[:32]}.json"
        self._is_saved = True
        self._changed = threading.Condition()
        self._load()

    def take(self, look: Look) -> None:
        """Queues whatever is news to this destination."""
        with self._changed:
            before = dict(self._seen), dict(self._troubles)
            news = [*self._changes_of_troubles(look), *self._new_alerts(look)]
            self.waiting += news
            if news or before != (self._seen, self._troubles) or not self._is_saved:
                self._save()
            if news:
                self._changed.notify()

    def deliver_for_ever(self) -> None:
        name, pause, last_reason = self.destination.name, 1, None
        # By subject, since the last success.
        refusals: Counter[str] = Counter()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting)
                # The oldest, but one that is always refused must not hold up the rest.
                message = min(self.waiting, key=lambda each: refusals[each.subject])
                known = len(self.waiting)
            reason = attempt(self.destination, message)
            if reason and reason != last_reason:
                warn(f"cannot deliver to {name}: {reason}. It will be tried until it works")
            elif last_reason and not reason:
                tell(f"{name} takes messages again")
            last_reason = reason
            with self._changed:
                if reason:
                    self.failures += 1
                    refusals[message.subject] += 1
                    if len(self.waiting) == known:
                        self._changed.wait(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE_SEC)
                else:
                    self.delivered += 1
                    self.waiting.remove(message)
                    self._save()
                    refusals.clear()
                    pause = 1

    def _new_alerts(self, look: Look) -> Iterator[Message]:
        for store in look.stores:
            keys = [f"{alert['id']} {alert['time']}" for alert in store.alerts]
            # What was dealt with before the first look at a store is no news.
            is_first = store.uuid not in self._seen
            seen = set(self._seen.get(store.uuid, ()))
            self._seen[store.uuid] = keys
            for key, alert in zip(keys, store.alerts, strict=True):
                if key not in seen and not (is_first and alert["acknowledged"]):
                    yield messages.alert(store.figures, alert)

    def _changes_of_troubles(self, look: Look) -> Iterator[Message]:
        for subject, trouble in list(self._troubles.items()):
            if look.shows_end_of(trouble):
                yield messages.ending(self._troubles.pop(subject))
        for trouble in look.troubles:
            earlier = self._troubles.get(trouble.subject)
            if earlier is None or trouble.is_worse_than(earlier):
                yield trouble
            self._troubles[trouble.subject] = (
                replace(earlier, details=trouble.details) if earlier else trouble
            )

    def _load(self) -> None:
        try:
            saved = json.loads(self._path.read_bytes())
            self._seen, self.waiting, self._troubles = (
                {store: list(keys) for store, keys in saved["seen"].items()},
                [Message(**each) for each in saved["waiting"]],
                {each["subject"]: Message(**each) for each in saved["troubles"]},
            )
        except FileNotFoundError:
            pass
        except (ValueError, LookupError, TypeError, AttributeError):
            name = self.destination.name
            warn(f"{self._path} is damaged, so {name} gets every unacknowledged alert again")

    def _save(self) -> None:
        """A full disk is no reason to keep an alert back, so a failure only gives a warning."""
        state = {
            "seen": self._seen,
            "waiting": [asdict(message) for message in self.waiting],
            "troubles": [asdict(trouble) for trouble in self._troubles.values()],
        }
        try:
            _write_whole(self._path, json.dumps(state))
        except OSError as error:
            if self._is_saved:
                warn(f"cannot save {self._path}: {error.strerror}. Deliveries go on")
            self._is_saved = False
        else:
            self._is_saved = True


def _write_whole(path: Path, text: str) -> None:
    draft = path.with_suffix(".new")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
