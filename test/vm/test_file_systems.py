# SPDX-License-Identifier: BSD-3-Clause
"""What a real kernel wrote, in LVM and still mounted, is read exactly and without libguestfs."""

import re

import pytest

from harness import random_trees
from harness.bases import FileBase
from harness.damaged_images import survive_damage
from harness.disk_images import ImageSource, differing_pages
from harness.guest import Guest
from harness.image_files import read, restore
from harness.lab import Lab
from harness.random_trees import listed, on_host, plain, random_tree, with_owners_and_xattrs
from harness.timekits import Timekits
from harness.volume import Volume
from spdk_timetravel.timekits.extents import Extents
from spdk_timetravel.timekits.filesystems import lvm, partitions
from spdk_timetravel.timekits.filesystems.changes import find_changes
from spdk_timetravel.timekits.filesystems.comparison import Comparison
from spdk_timetravel.timekits.filesystems.disk import Disk
from spdk_timetravel.timekits.filesystems.paths import resolve
from spdk_timetravel.timekits.filesystems.problems import Unreadable
from spdk_timetravel.timekits.filesystems.readers import READERS
from spdk_timetravel.timekits.filesystems.region import Region

PROGRAMS = [
    "lvm",
    "sfdisk",
    "mkfs.ext3",
    "mkfs.ext4",
    "mkfs.vfat",
    "mkfs.exfat",
    "tar",
    "blkid",
    "setfacl",
]
MODULES = ["dm_mod", "dm_snapshot", "vfat", "exfat", "nls_cp437", "nls_ascii", "nls_utf8"]
KINDS = {"ext4": "ext4", "ext3": "ext4", "fast": "ext4", "fat": "FAT", "exfat": "exFAT"}
POSIX = with_owners_and_xattrs(random_tree(1, 250, posix=True, years=(1902, 2400)), 1)
WINDOWS = random_tree(2, 250, posix=False, years=(1981, 2106))
# With blocks of 1 KiB, so many need an index of two levels.
CROWD = 4000
LVM_CONF = """
    activation { udev_sync = 0 udev_rules = 0 monitoring = 0 }
    devices { obtain_device_list_from_udev = 0 }
    backup { backup = 0 archive = 0 }
"""
SCRIPT = f"""
    exec 3>&1 >/dev/null
    printf 'label: gpt\\n,60M\\n,\\n' | sfdisk -q /dev/nvme0n1
    lvm 3>&- <<-END
	vgcreate -s 1M --metadatasize 32k vg /dev/nvme0n1p1 /dev/nvme0n1p2
	lvcreate -n gap -L 5M vg /dev/nvme0n1p1
	lvcreate -n ext4 -L 3M vg /dev/nvme0n1p2
	lvextend -L +9M vg/ext4 /dev/nvme0n1p1
	lvremove -y vg/gap
	lvextend -L +20M vg/ext4 /dev/nvme0n1p1:0-4 /dev/nvme0n1p2
	lvcreate -n ext3 -L 24M vg
	lvcreate -n fast -L 16M vg
	lvcreate -n fat -L 24M vg
	lvcreate -n exfat -L 24M vg
	lvcreate -n striped -i 2 -L 2M vg
	lvcreate -n origin -L 1M vg
	lvcreate -n copy -s -L 1M vg/origin
	END
    mkfs.ext4 -q -F -L "one label" -b 1024 -N 5000 -I 256 -O inline_data /dev/vg/ext4
    mkfs.ext3 -q -I 256 /dev/vg/ext3
    mkfs.ext4 -q -b 4096 -O fast_commit -J size=4 /dev/vg/fast
    /usr/local/bin/mkfs.vfat -n OTHER /dev/vg/fat
    mkfs.exfat -L Third /dev/vg/exfat
    for name in {" ".join(KINDS)}; do
        /usr/local/bin/blkid -p -o value -s UUID /dev/vg/$name | sed "s/^/$name /" >&3
        mkdir /mnt/$name
    done
    /usr/local/bin/blkid -p -o value -s PART_ENTRY_UUID /dev/nvme0n1p2 | sed "s/^/part /" >&3
    for name in ext4 ext3 fast; do mount -t ext4 -o commit=600 /dev/vg/$name /mnt/$name; done
    mount -t vfat -o utf8,tz=UTC,umask=022,fmask=133 /dev/vg/fat /mnt/fat
    mount -t exfat /dev/vg/exfat /mnt/exfat

    for name in ext4 ext3 fat exfat; do
        cd /mnt/$name
        # Gaps, and deleted names, for what follows to fill.
        mkdir tree
        for n in $(seq 100 199); do printf '%05000d' $n >tree/a-deleted-file-$n; done
        sync
        rm tree/*[02468]
        case $name in
        ext?) options="-f /posix.tar --xattrs --xattrs-include=* --numeric-owner" ;;
        *) options="-f /windows.tar --no-same-owner --no-same-permissions" ;;
        esac
        /usr/local/bin/tar -x -C tree --warning=none --delay-directory-restore $options
        rm tree/a-deleted-file-*
        printf start >grown
        truncate -s 100000 grown
    done
    cd /mnt/ext4
    mkdir crowd
    (cd crowd && seq {CROWD} | sed 's/^/a-name-of-some-thirty-letters/' | xargs touch)
    touch shared
    setfacl -m u:70000:rw shared
    mknod device b 259 70000
    printf end | dd of=/mnt/ext3/sparse bs=1M seek=5120 2>/dev/null
    sync
    for n in 1 2; do echo $n >/mnt/fast/$n; sync /mnt/fast/$n; done
"""


@pytest.fixture(scope="module")
def written(kernel, tmp_path_factory):
    """The image, and the UUIDs that the guest saw."""
    folder = tmp_path_factory.mktemp("file-systems")
    guest = Guest(kernel, folder, programs=PROGRAMS)
    for order, (name, data) in enumerate(kernel.modules(*MODULES).items()):
        if not any(guest.root.glob(f"modules/*-{name}.ko")):
            (guest.root / f"modules/9{order:02}-{name}.ko").write_bytes(data)
    (guest.root / "etc/lvm").mkdir()
    (guest.root / "etc/lvm/lvm.conf").write_text(LVM_CONF)
    random_trees.write_tar(POSIX, guest.root / "posix.tar")
    random_trees.write_tar(WINDOWS, guest.root / "windows.tar")
    with Lab(folder) as lab:
        volume = Volume(lab, FileBase(lab, size_mib=512), size_mib=160, block_size=512)
        printed = guest.run(SCRIPT, volume.target.export(volume.name))
        Timekits(volume).text("export", volume.name, "disk.img")
    yield folder / "disk.img", dict(re.findall(r"^(\w+) (\S+)$", printed, re.MULTILINE))
    (folder / "disk.img").unlink()


def volumes(source):
    disk = Disk(source)
    found = lvm.logical_volumes(disk, next(partitions.tables(disk)))
    return disk, {each.partition.volume.removeprefix("vg/"): each for each in found}


def open_volume(source, name):
    disk, found = volumes(source)
    return READERS[KINDS[name]](Region.of(disk, found[name].partition), found[name].partition)


@pytest.fixture
def source(written):
    return ImageSource(written[0])


@pytest.mark.parametrize("name", ["ext4", "ext3", "fat", "exfat"])
def test_a_random_tree_lists_and_restores_exactly(source, tmp_path, name):
    fs = open_volume(source, name)
    tree = POSIX if name.startswith("ext") else WINDOWS
    # Linux marks exFAT clean at each sync.
    assert fs.journal.state == {"fat": "dirty", "exfat": "none"}.get(name, "replayed")
    assert listed(fs, "tree") == tree
    assert restore(fs, tmp_path, "/tree").problems == []
    assert on_host(tmp_path / "tree") == plain(tree)
    assert read(fs, "grown") == b"start".ljust(100_000, b"\0")


def test_what_the_kernel_does_and_the_tools_do_not(source):
    fs = open_volume(source, "ext4")
    names = {entry.name for entry in fs.entries(resolve(fs, "crowd")[1])}
    assert names == {f"a-name-of-some-thirty-letters{n + 1}" for n in range(CROWD)}
    assert resolve(fs, "device")[1].device == ("b", 259, 70000)
    acl = "02000000 01000600ffffffff 0200060070110100 04000400ffffffff"
    acl += "10000600ffffffff 20000400ffffffff"
    assert fs.xattrs(resolve(fs, "shared")[1]) == {"system.posix_acl_access": bytes.fromhex(acl)}
    fs = open_volume(source, "ext3")
    _, sparse = resolve(fs, "sparse")
    assert fs.layout(sparse).data == ((5 << 30, 3),)


def test_only_pending_fast_commits_need_a_kernel(source):
    journals = {name: open_volume(source, name).journal for name in KINDS}
    assert [name for name, journal in journals.items() if journal.needs_kernel] == ["fast"]
    assert "fast commits" in journals["fast"].warning


def test_uuids_and_labels_are_those_of_blkid(source, written):
    found = {name: open_volume(source, name) for name in KINDS}
    uuids = {name: fs.uuid for name, fs in found.items()}
    assert uuids | {"part": next(partitions.tables(Disk(source)))[1].uuid} == written[1]
    assert [fs.label for fs in found.values()] == ["one label", "", "", "OTHER", "Third"]


def test_volumes_that_are_not_linear_are_declined(source):
    disk, found = volumes(source)
    assert len(found["ext4"].partition.pieces) >= 3
    assert {name: each.declined for name, each in found.items()} == {
        **dict.fromkeys([*KINDS, "origin"], ""),
        "copy": "it is a snapshot",
        "striped": "it is striped",
    }
    first = next(partitions.tables(disk))[:1]
    alone = {each.partition.volume: each.declined for each in lvm.logical_volumes(disk, first)}
    assert "another disk" in alone["vg/ext4"]


@pytest.mark.parametrize("name", ["ext4", "exfat"])
def test_random_damage_gives_only_clear_errors(source, name):
    disk, found = volumes(source)
    region = Region.of(disk, found[name].partition)
    assert survive_damage(KINDS[name], region.read(0, region.size), seeds=range(15), top="tree") > 0


@pytest.mark.parametrize("slot", [-1, 0, 1])
def test_half_of_an_exfat_file_s_slots_spoil_no_other_file(source, slot):
    fs = open_volume(source, "exfat")
    address = fs.record(resolve(fs, "grown")[1])[0] + 32 * slot
    [(offset, _)] = fs.region.on_disk(address, 1)
    # As if it had been deleted.
    kind = bytes([source.data[offset] & 0x7F])
    source.data = b"".join([source.data[:offset], kind, source.data[offset + 1 :]])
    fs = open_volume(source, "exfat")
    kinds = {entry.kind: entry.name for entry in fs.entries(fs.root)}
    assert kinds == {"directory": "tree", "unreadable": "%00" if slot == 1 else "grown"}


def test_damaged_metadata_is_not_trusted(source):
    source.data = source.data.replace(b"start_extent = 3", b"start_extent = 4")
    with pytest.raises(Unreadable, match="LVM's metadata is damaged"):
        volumes(source)


@pytest.mark.parametrize("name", ["ext4", "exfat"])
def test_a_change_is_found_through_the_volume_s_pieces(source, written, name):
    old = open_volume(source, name)
    tree = POSIX if name == "ext4" else WINDOWS
    paths = [f"/tree/{path}" for path, node in tree.items() if len(node.data) > 4000]
    data = bytearray(source.data)
    for path in paths:
        run = old.layout(resolve(old, path)[1]).runs[-1]
        [(offset, _)] = old.region.on_disk(run.address, 1)
        data[offset] ^= 1
    later = ImageSource(written[0])
    later.data = bytes(data)
    changed = Extents((at, 4096) for at in differing_pages(source.data, later.data))
    changes = find_changes(Comparison(old, open_volume(later, name), changed))
    assert changes.problems == []
    assert {each.path: each.kind for each in changes.entries} == dict.fromkeys(paths, "changed")
