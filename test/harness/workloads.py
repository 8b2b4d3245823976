# SPDX-License-Identifier: BSD-3-Clause
"""Successive states of real files, as a database and a file system write them."""

import random
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from harness.lab import ROOT
from harness.programs import run


def sqlite_states(folder: Path, count: int) -> Iterator[bytes]:
    """A bank in the manner of TPC-B, whose rows keep their size, after each 200 transfers."""
    chance = random.Random(1)
    path = folder / "bank.db"
    accounts = 10_000
    db = sqlite3.connect(path)
    db.executescript(
        """
        PRAGMA page_size = 4096; PRAGMA synchronous = OFF;
        CREATE TABLE account (id INTEGER PRIMARY KEY, owner TEXT, balance INTEGER, changed TEXT);
        CREATE TABLE transfer (id INTEGER PRIMARY KEY, payer, payee, amount, note TEXT);
        CREATE INDEX by_payer ON transfer (payer);
        """
    )
    with db:
        db.executemany(
            "INSERT INTO account VALUES (?, ?, 100000, '0:000')",
            ((i, chance.randbytes(40).hex()) for i in range(accounts)),
        )
    for state in range(count):
        yield path.read_bytes()
        for transfer in range(200):
            payer, payee = chance.sample(range(accounts), 2)
            amount, stamp = chance.randrange(1000), f"{state}:{transfer:03}"
            with db:
                db.executemany(
                    "UPDATE account SET balance = balance + ?, changed = ? WHERE id = ?",
                    [(-amount, stamp, payer), (amount, stamp, payee)],
                )
                db.execute(
                    "INSERT INTO transfer VALUES (NULL, ?, ?, ?, ?)",
                    (payer, payee, amount, chance.randbytes(12).hex()),
                )
    db.close()


def ext4_states(folder: Path, count: int) -> Iterator[bytes]:
    """This project's sources on ext4, after each time that a line is added to ten of them."""
    chance = random.Random(1)
    image, tree = folder / "ext4.img", ROOT / "module"
    run("mke2fs", "-q", "-t", "ext4", "-b4096", "-d", tree, image, "16M")
    files = {path.relative_to(tree): path.read_text() for path in sorted(tree.rglob("*.c"))}
    for _ in range(count):
        yield image.read_bytes()
        script = []
        for number, name in enumerate(chance.sample(list(files), 10)):
            lines = files[name].splitlines(keepends=True)
            lines.insert(chance.randrange(len(lines)), chance.choice(lines))
            files[name] = "".join(lines)
            (folder / f"edit{number}").write_text(files[name])
            script += [f"cd /{name.parent}", f"rm {name.name}", f"write edit{number} {name.name}"]
        run("debugfs", "-w", "-f-", image, cwd=folder, stdin="\n".join(script))
    image.unlink()
