# SPDX-License-Identifier: BSD-3-Clause
"""timekits bisect, on a real target."""

import json
import shlex
import sqlite3
import sys
from contextlib import closing

from harness.disk_images import debugfs, make, write_tree
from harness.image_guest import Guest

PAGES = 4
QUERY = """
import sqlite3, sys
tables = sqlite3.connect(sys.argv[1]).execute("select name from sqlite_master").fetchall()
sys.exit(("orders",) not in tables)
"""


def guest_with(lab, name, content, **options):
    """Also gives the number of the file's first block."""
    tree = write_tree(lab.folder / "tree", {f"srv/{name}": content})
    image = make("ext4", lab.folder / "fs.img", tree, size_mib=4)
    block = int(debugfs(image, f'bmap "srv/{name}" 0').split()[-1])
    return Guest(lab, image, **options), block


def test_a_dropped_table_is_found_among_600_transactions(lab):
    path = lab.folder / "shop.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "pragma page_size = 4096; pragma synchronous = off;"
            "create table orders (n); create table visits (n); create table spare (n)"
        )
        guest, block = guest_with(lab, "shop.db", path.read_bytes())
        for number in range(600):
            if number == 417:
                last_good = guest.point()
                database.execute("drop table orders")
            else:
                database.execute(f"insert into {'orders' if number < 417 else 'visits'} values (1)")
            assert path.stat().st_size == PAGES * 4096
            guest.volume.host.write(block, path.read_bytes())

    command = shlex.join([sys.executable, "-c", QUERY])
    report = guest.timekits.json("bisect", "tt0", "/srv/shop.db", "--run", command)
    assert f"seq:{report['seq']}" == last_good
    assert report["first_bad_seq"] == report["seq"] + 1
    assert len(report["tries"]) <= 14
    guest.timekits.text(*shlex.split(report["restore_command"])[1:])
    with closing(sqlite3.connect(lab.folder / "rescued/shop.db")) as rescued:
        assert rescued.execute("select count(*) from orders").fetchone() == (417,)


def test_exit_codes_crashes_and_snapshots(lab):
    name = "a $(touch owned)"
    guest, block = guest_with(lab, name, b"0\n")
    volume, seqs = guest.volume, []
    for number in range(9):
        volume.host.write(block, b"%d\n" % number + bytes(4094), fua=True)
        seqs.append(volume.stats()["newest"]["seq"])
        if number in (1, 3):
            volume.call("tt_snapshot_create", snapshot=str(number))
        if number == 4:
            volume.kill()
            volume.start()

    def bisect(script, *words, code=0):
        script = f'n=$(cat "{{}}"); {script}'
        process = guest.timekits.start(
            "--json", "bisect", "tt0", f"/srv/{name}", "--run", script, *words
        )
        output, errors = guest.timekits.finish(process, code)
        return json.loads(output) if output else errors

    for last in 4, 6, 8:
        assert bisect(f"[ $n -le {last} ]")["seq"] == seqs[last]
    assert not (lab.folder / "owned").exists()
    assert bisect("[ $n = 2 ]")["seq"] == seqs[2]
    assert bisect("[ $n != 3 ] || exit 125; [ $n -le 6 ]")["seq"] == seqs[6]
    report = bisect("[ $n != 7 ] || exit 125; [ $n -le 6 ]", code=1)
    assert (report["seq"], report["skipped"]) == (seqs[6], [seqs[7]])
    assert "exits with 128" in bisect("exit 128", code=1)
    assert "cannot be run" in bisect("no-such-program", code=1)
    assert "succeeds at none" in bisect("false", code=1)
    assert "but there the command exits with 1" in bisect("false", "--good", "snap:1", code=1)

    volume.call("bdev_tt_set_policy", min_retention_sec=0, history=False)
    volume.wait_for_expiry(volume.mark())
    assert bisect("[ $n -le 2 ]")["seq"] == seqs[1]


def test_a_tree_that_was_deleted(lab):
    guest, _ = guest_with(lab, "file", b"content")
    before = guest.point()
    debugfs(guest.image, "unlink srv")
    guest.flush()
    output = guest.timekits.text("bisect", "tt0", "/srv", "--run", 'test -s "$TIMEKITS_PATH/file"')
    assert output.startswith(f"The last good point is {before}, which lasted until ")
    assert "there is no /never" in guest.timekits.error("bisect", "tt0", "/never", "--run", "true")
