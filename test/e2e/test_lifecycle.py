# SPDX-License-Identifier: BSD-3-Clause
"""Loading, unloading, deleting and shutting down."""

from harness.bases import FileBase
from harness.checks import assert_same, bdev_names, refused
from harness.lab import Lab
from harness.volume import Volume


def test_a_restart_keeps_identity_policy_and_history(volume: Volume) -> None:
    points = [volume.mark(), volume.overwrite(), volume.overwrite()]
    uuid = volume.describe()["uuid"]
    wanted = {
        "min_retention_sec": 7200,
        "max_retention_sec": 86400,
        "history": True,
        "max_memory_mib": 80,
        "recovery_mib": 12,
        "background_mib_per_sec": 50,
    }
    policy = volume.call("bdev_tt_set_policy", **wanted)
    assert wanted.items() <= policy.items()
    changes = volume.entries("tt_time_query_all")

    volume.stop()
    volume.start()
    assert volume.describe()["uuid"] == uuid
    assert volume.stats()["policy"] == policy
    assert volume.mark().seq == points[-1].seq
    assert volume.entries("tt_time_query_all") == changes
    volume.check(*points)


def test_set_policy_changes_only_what_is_given_and_survives_a_kill(volume: Volume) -> None:
    expected = {**volume.stats()["policy"], "min_retention_sec": 60}
    assert volume.call("bdev_tt_set_policy", min_retention_sec=60) == expected
    volume.kill()
    volume.start()
    assert volume.stats()["policy"] == expected


def test_unload_releases_the_base_and_load_brings_everything_back(volume: Volume) -> None:
    target, base = volume.target, volume.base.name
    points = [volume.overwrite(), volume.overwrite()]
    volume.unexport()
    assert volume.call("bdev_tt_unload") is True
    assert bdev_names(target) == {base}
    assert not target.call("bdev_get_bdevs", name=base)[0]["claimed"]

    assert target.call("bdev_tt_load", base_bdev_name=base) == [volume.name]
    # Loading a loaded store is no error, since a saved configuration races the automatic load.
    assert target.call("bdev_tt_load", base_bdev_name=base) == [volume.name]
    assert target.call("bdev_get_bdevs", name=base)[0]["claimed"]
    volume.check(*points)


def test_a_destroyed_volume_stays_gone_and_its_base_can_be_used_again(volume: Volume) -> None:
    target, base = volume.target, volume.base
    volume.overwrite()
    volume.unexport()
    assert volume.call("bdev_tt_delete", destroy=True) is True
    base.detach(target)
    base.attach(target)
    assert bdev_names(target) == {base.name}

    volume.call("bdev_tt_create", base_bdev_name=base.name, size_mib=2)
    volume.model[:] = bytes(len(volume.model))
    volume.check()


def test_a_forced_create_revives_nothing_of_the_old_store(volume: Volume) -> None:
    volume.overwrite()
    volume.unexport()
    volume.call("bdev_tt_unload")
    volume.call("bdev_tt_create", base_bdev_name=volume.base.name, size_mib=2, force=True)
    volume.model[:] = bytes(len(volume.model))
    volume.write(3, 1)
    volume.kill()
    volume.start()
    volume.check()
    assert len(volume.entries("tt_time_query_all")) == 1


def test_a_second_target_is_refused_until_the_first_is_gone(volume: Volume) -> None:
    base = volume.base
    volume.overwrite()
    second = volume.lab.start()
    base.attach(second)
    for takeover in (False, True):
        with refused(base.name, "another"):
            second.call("bdev_tt_load", base_bdev_name=base.name, takeover=takeover)
    with refused(base.name):
        second.call("bdev_tt_create", name="tt1", base_bdev_name=base.name, force=True)
    assert bdev_names(second) == {base.name}
    point = volume.overwrite()

    volume.kill()
    assert second.call("bdev_tt_load", base_bdev_name=base.name) == [volume.name]
    with second.export(volume.name).connect() as host:
        assert_same(host.read(0, host.blocks), point.data, "the volume in the second target")


def test_a_store_that_a_guest_wrote_into_a_volume_is_not_loaded(lab: Lab) -> None:
    volume = Volume(lab, FileBase(lab, size_mib=512), size_mib=256)
    inner = FileBase(lab, name="inner")
    inner.attach(volume.target)
    volume.target.call("bdev_tt_create", name="nested", base_bdev_name=inner.name)
    inner.detach(volume.target)
    image = inner.path.read_bytes()
    step = volume.host.max_transfer
    for offset in range(0, len(image), step):
        if (chunk := image[offset : offset + step]) != bytes(step):
            volume.host.write(offset // volume.block_size, chunk)

    volume.stop()
    volume.start()
    volume.target.call("bdev_tt_view", name="past", source=volume.name, at="now")
    volume.target.call("bdev_wait_for_examine")
    assert bdev_names(volume.target) == {volume.base.name, volume.name, "past"}


def test_no_other_module_examines_what_a_guest_wrote(volume: Volume) -> None:
    volume.target.call("bdev_tt_add_volume", name="guest", store=volume.name, size_mib=64)
    volume.target.call("bdev_lvol_create_lvstore", bdev_name="guest", lvs_name="planted")
    volume.stop()
    volume.start()
    volume.target.call("bdev_tt_view", name="past", source="guest")
    assert volume.target.call("bdev_lvol_get_lvstores") == []
    assert not volume.target.call("bdev_tt_get_stats", name="guest")["exported"]
