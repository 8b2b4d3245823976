# SPDX-License-Identifier: BSD-3-Clause
"""Groups of volumes, names, and the list of all."""

from harness.bases import FileBase
from harness.checks import bdev_names, refused
from harness.lab import Lab
from harness.siblings import Sibling, add_volume, clone, destroy
from harness.volume import Volume


def groups(volume: Volume) -> dict:
    return {e["name"]: e["volume"]["group"] for e in volume.target.entries("bdev_tt_list")}


def add_store(volume: Volume, name: str) -> None:
    volume.target.call("bdev_malloc_create", name="ram", num_blocks=65536, block_size=4096)
    volume.target.call("bdev_tt_create", name=name, base_bdev_name="ram", size_mib=1)


def test_a_group_is_snapshotted_cloned_and_rolled_back_as_one(volume: Volume) -> None:
    call = volume.target.call
    data = add_volume(volume, "data", 1, block_size=512)
    call("tt_group_set", group="vm", volumes=["tt0", "data"])
    good = volume.overwrite(), data.overwrite()
    assert call("tt_group_snapshot", group="vm", snapshot="good")["seq"] == good[1].seq
    bad = volume.overwrite(), data.overwrite()
    with refused("exported"):
        call("tt_group_rollback", group="vm", to="snap:good")

    volume.kill()
    volume.start()
    call = volume.target.call
    assert call("tt_group_rollback", group="vm", to="snap:good", dry_run=True)["pages"] == 768
    reply = call("tt_group_rollback", group="vm", to="snap:good")
    assert reply["volumes"] == [{"name": "tt0", "pages": 512}, {"name": "data", "pages": 256}]
    assert reply["undo"]["seq"] == bad[1].seq
    volume.model[:], data.model[:] = good[0].data, good[1].data
    volume.check(bad[0])
    data.check(bad[1])

    made = call("tt_group_clone", group="vm", prefix="old-", at=f"seq:{reply['undo']['seq']}")
    assert (made["group"], made["volumes"]) == ("old-vm", ["old-tt0", "old-data"])
    Sibling(volume, "old-tt0", bad[0].data).check()
    Sibling(volume, "old-data", bad[1].data).check()
    call("tt_group_delete", group="vm")
    assert groups(volume) == {"tt0": None, "data": None, "old-tt0": "old-vm", "old-data": "old-vm"}


def test_bad_calls_on_groups_change_nothing(volume: Volume) -> None:
    data = add_volume(volume, "data", 1)
    add_volume(volume, "x-data", 1)
    add_store(volume, "far")
    volume.target.call("tt_group_set", group="vm", volumes=["tt0", "data"])
    data.call("tt_snapshot_create", snapshot="taken")
    before = groups(volume)
    for method, params, cause in [
        ("set", {"volumes": ["x-data", "far"], "group": "new"}, "different stores"),
        ("set", {"volumes": ["x-data", "data"], "group": "new"}, "already in the group 'vm'"),
        ("set", {"volumes": ["tt0", "tt0"]}, "twice"),
        ("set", {"volumes": []}, "1 to 64"),
        ("set", {"volumes": ["far"]}, "already exists in the store"),
        ("set", {"volumes": ["x-data"], "group": "far"}, "name of a bdev"),
        ("delete", {"group": "nobody"}, "does not exist"),
        ("snapshot", {"snapshot": "taken"}, "already exists in data"),
        ("clone", {"prefix": "x-"}, "x-data"),
        ("clone", {"prefix": "x" * 60}, "shorter prefix"),
        ("rollback", {"to": "seq:0"}, "before the volume was created"),
        ("rollback", {"to": "snap:taken"}, "no snapshot of tt0"),
    ]:
        with refused(cause):
            volume.target.call(f"tt_group_{method}", **({"group": "vm"} | params))
    assert groups(volume) == before
    assert volume.entries("tt_snapshot_list") == []

    destroy(data)
    assert volume.target.call("tt_group_rollback", group="vm", to="now")["volumes"] == [
        {"name": "tt0", "pages": 0}
    ]


def test_a_renamed_volume_keeps_its_uuid_history_and_group(volume: Volume) -> None:
    point = volume.overwrite()
    volume.overwrite()
    volume.call("bdev_tt_resize", size_mib=3)
    volume.target.call("tt_group_set", group="vm", volumes=["tt0"])
    before = volume.describe()
    with refused("exported"):
        volume.call("bdev_tt_rename", new_name="web")
    volume.unexport()
    with refused("already exists"):
        volume.call("bdev_tt_rename", new_name="vm")

    assert volume.call("bdev_tt_rename", new_name="web") == "web"
    volume.name = "web"
    assert "tt0" not in bdev_names(volume.target)
    assert all(volume.describe()[key] == before[key] for key in ("uuid", "num_blocks"))
    volume.target.call("tt_group_snapshot", group="vm", snapshot="still")
    copy = clone(volume, "copy", point)
    volume.call("bdev_tt_rename", new_name="www")
    volume.name = "www"
    volume.kill()
    volume.start()
    volume.check(point)
    assert copy.call("tt_snapshot_list")["origin"]["volume"] == "www"


def test_a_store_whose_name_is_taken_loads_with_a_prefix(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab))
    add_volume(volume, "free", 1)
    point = volume.overwrite()
    volume.unexport()
    volume.call("bdev_tt_unload")
    add_store(volume, "tt0")

    def load(**params: object) -> list[str]:
        return volume.target.call("bdev_tt_load", base_bdev_name=volume.base.name, **params)

    with refused("with a prefix"):
        load()
    assert load(prefix="ro-", read_only=True) == ["ro-tt0", "free"]
    volume.target.call("bdev_tt_unload", name="free")
    assert load(prefix="old-") == ["old-tt0", "free"]
    volume.target.call("bdev_tt_unload", name="free")
    assert load() == ["old-tt0", "free"]
    volume.name = "old-tt0"
    volume.check(point)


def test_the_list_has_what_the_statistics_have(volume: Volume) -> None:
    assert volume.overwrite().seq > 0
    add_volume(volume, "data", 1)
    add_store(volume, "far")
    volume.target.call("bdev_tt_view", name="view", source="tt0")
    volume.wait_for_quiet()
    reply = volume.target.call("bdev_tt_list")
    assert [store["volumes"] for store in reply["stores"]] == [["tt0", "data"], ["far"]]
    listed, stats = reply["stores"][0] | reply["entries"][0], volume.stats()
    assert stats.keys() - listed.keys() == {"attributes"}
    assert all(listed[key] == stats[key] for key in ("volume", "space", "oldest", "exported"))
    assert [e["name"] for e in volume.target.entries("bdev_tt_list", limit=1)] == [
        "tt0",
        "data",
        "far",
    ]
    with refused("cursor"):
        volume.target.call("bdev_tt_list", cursor="nonsense")
