# SPDX-License-Identifier: BSD-3-Clause
"""Writable volumes that start from a point of another."""

from concurrent.futures import ThreadPoolExecutor

from harness.bases import FileBase
from harness.checks import assert_same, bdev_names, refused
from harness.lab import MIB, Lab
from harness.siblings import Sibling, clone, destroy, wait_until_kept, wait_until_settled
from harness.volume import Volume

GENERATIONS = 1000


def test_a_clone_of_the_past_shares_its_data_and_goes_its_own_way(volume: Volume) -> None:
    past = volume.overwrite()
    volume.overwrite()
    copy = clone(volume, "copy", past)
    born = copy.mark()
    copy.check()
    wait_until_settled(copy)
    wait_until_kept(volume, 2 * len(volume.model))

    copy.write(3, 40)
    copy.trim(200, 10)
    changed = copy.mark()
    volume.write(20, 40)
    uuid = copy.describe()["uuid"]
    assert uuid != volume.describe()["uuid"]

    volume.kill()
    volume.start()
    assert copy.describe()["uuid"] == uuid
    copy.check(born, changed)
    volume.check(past)
    copy.rollback_all(born, force=True)
    copy.check(changed)


def test_a_clones_history_starts_at_its_creation(volume: Volume) -> None:
    earlier, point = volume.overwrite(), volume.overwrite()
    copy = clone(volume, "copy", point)
    born = copy.mark()
    assert copy.stats()["oldest"]["seq"] == born.seq
    with refused(earlier.at):
        copy.read_at(earlier.at, 0, 1)
    copy.write(7, 2)
    volume.write(100, 1)
    changes = copy.entries("tt_time_query", since=born.at)
    assert [(change["lba"], change["count"]) for change in changes] == [(7, 2)]


def test_the_list_shows_the_tree(volume: Volume) -> None:
    named, unnamed = volume.overwrite(), volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="gold", at=named.at)
    child = clone(volume, "child", named, "snap:gold")
    clone(volume, "other", unnamed)
    volume.kill()
    volume.start()

    tree = volume.call("tt_snapshot_list")
    assert [(e["snapshot"], e["clones"]) for e in tree["entries"]] == [("gold", ["child"])]
    assert tree["clones"] == [
        {"name": "child", "seq": named.seq},
        {"name": "other", "seq": unnamed.seq},
    ]
    assert "origin" not in tree
    tree = child.call("tt_snapshot_list")
    assert (tree["entries"], tree["clones"]) == ([], [])
    assert tree["origin"] == {"volume": volume.name, "seq": named.seq}


def test_unfinished_clones_survive_their_ancestors_and_a_kill(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=32, block_size=512, background_mib_per_sec=1)
    point = volume.overwrite()
    volume.call("tt_snapshot_create", snapshot="gold")
    child = clone(volume, "child", point, "snap:gold")
    # Parts of pages, which must be merged with what the origin has.
    child.write(child.blocks - 21, 10)
    grandchild = clone(child, "grandchild", child.mark())
    grandchild.trim(child.blocks - 50, 33)
    volume.call("tt_snapshot_delete", snapshot="gold")
    destroy(child)
    volume.write(volume.blocks - 100, 100)
    grandchild.check()

    volume.kill()
    volume.start()
    assert bdev_names(volume.target) == {volume.base.name, volume.name, grandchild.name}
    destroy(volume)
    grandchild.check()
    grandchild.call("bdev_tt_set_policy", background_mib_per_sec=1024)
    wait_until_settled(grandchild)
    grandchild.check()


def test_destroying_a_clone_frees_only_what_it_wrote(volume: Volume) -> None:
    copy = clone(volume, "copy", volume.overwrite())
    copy.write(0, 100)
    copy.call("tt_snapshot_create", snapshot="mine")
    copy.write(0, 100)
    wait_until_kept(volume, len(volume.model) + 200 * volume.block_size)
    copy.unexport()
    destroy(copy)
    wait_until_kept(volume, len(volume.model))
    volume.check()
    # The name is free again, and nothing of the old clone comes with it.
    again = clone(volume, "copy", volume.mark())
    assert again.entries("tt_snapshot_list") == []
    again.check()


def test_a_thousand_generations_with_their_ancestors_deleted(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab), size_mib=4, min_retention_sec=0, history=False)
    call = volume.target.call
    # Generation N takes page N from tt0, so each leaves a mark with no need for an export.
    call("bdev_tt_clone", name="g0", source=volume.name, at=volume.overwrite().at)
    expected = bytearray(volume.model)
    volume.overwrite()

    with ThreadPoolExecutor(1) as undertaker:
        deletions = []
        for number in range(1, GENERATIONS + 1):
            parent, name = f"g{number - 1}", f"g{number}"
            call("tt_snapshot_create", name=parent, snapshot="s")
            call("bdev_tt_clone", name=name, source=parent, at="snap:s")
            deletions.append(undertaker.submit(call, "bdev_tt_delete", name=parent, destroy=True))
            ranges = [{"src_lba": number, "dst_lba": number, "count": 1}]
            call("tt_range_clone", name=name, source=volume.name, ranges=ranges)
            expected[volume.span(number, 1)] = volume.model[volume.span(number, 1)]
            if number % 100 == 0:
                newest = Sibling(volume, name, expected)
                newest.write(number - 50, 1)
                newest.check()
                expected = newest.model
    assert all(deletion.result() for deletion in deletions)

    volume.kill()
    volume.start()
    destroy(volume)
    assert bdev_names(volume.target) == {volume.base.name, newest.name}
    wait_until_kept(newest, 4 * MIB)
    assert_same(newest.host.read(0, newest.blocks), expected, "the last generation")
