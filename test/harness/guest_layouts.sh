# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=dash
# Lays five disks out as installers do, and loses a file on each while it is mounted.
# The disks are those of guest_layouts.py, in its order. Nothing is ever unmounted.

export DM_DISABLE_UDEV=1
mkdir -p /run/lock /run/cryptsetup /etc/lvm
echo 'activation { udev_sync=0 udev_rules=0 monitoring=0 } global { thin_check_executable="" }
	backup { backup=0 archive=0 } devices { obtain_device_list_from_udev=0 }' >/etc/lvm/lvm.conf

# All the volumes share their seqs, so a write to the last names this moment.
mark() {
	sync
	dd if=/bin/busybox of=/dev/nvme5n1 bs=4096 count=1 oflag=direct 2>/dev/null
}

mount_at() {
	mkdir -p "/mnt/$1"
	local point=$1
	shift
	mount "$@" "/mnt/$point"
}

fstab() {
	mkdir -p "/mnt/$1/etc"
	cat >"/mnt/$1/etc/fstab"
}

uuid() {
	/usr/local/bin/blkid -p -o value -s UUID "$1"
}

/usr/local/bin/mkfs.vfat -i 1234ABCD /dev/nvme0n1p1
mkfs.ext4 -q /dev/nvme0n1p2
lvm vgcreate ubuntu-vg /dev/nvme0n1p3
lvm lvcreate -y -L 16m -n ubuntu-lv ubuntu-vg
lvm lvcreate -y -L 32m -n lv-0 ubuntu-vg
mkfs.ext4 -q /dev/ubuntu-vg/ubuntu-lv
mkfs.ext4 -q /dev/ubuntu-vg/lv-0
mount_at ubuntu -t ext4 /dev/ubuntu-vg/ubuntu-lv
mount_at ubuntu/home -t ext4 /dev/ubuntu-vg/lv-0
mount_at ubuntu/boot -t ext4 /dev/nvme0n1p2
mkdir /mnt/ubuntu/boot/efi /mnt/ubuntu/boot/grub
fstab ubuntu <<END
/dev/disk/by-id/dm-uuid-$(cat /sys/block/dm-0/dm/uuid) / ext4 defaults 0 1
/dev/disk/by-id/dm-uuid-$(cat /sys/block/dm-1/dm/uuid) /home ext4 defaults 0 1
/dev/disk/by-uuid/$(uuid /dev/nvme0n1p2) /boot ext4 defaults 0 1
/dev/disk/by-uuid/1234-ABCD /boot/efi vfat defaults 0 1
/swap.img none swap sw 0 0
END

mkfs.xfs -q /dev/nvme1n1p1
lvm vgcreate rhel /dev/nvme1n1p2
lvm lvcreate -y -L 300m -n root rhel
lvm lvcreate -y -L 160m -V 300m -T rhel/pool -n srv
mkfs.xfs -q /dev/rhel/root
mkfs.xfs -q /dev/rhel/srv
mount_at rhel -t xfs /dev/rhel/root
mount_at rhel/boot -t xfs /dev/nvme1n1p1
mount_at rhel/srv -t xfs /dev/rhel/srv
echo thin >/mnt/rhel/srv/data
fstab rhel <<END
/dev/mapper/rhel-root / xfs defaults 0 0
UUID=$(uuid /dev/nvme1n1p1) /boot xfs defaults 0 0
/dev/mapper/rhel-srv /srv xfs defaults 0 0
END

mkfs.btrfs -q /dev/nvme2n1p1
mount_at top -t btrfs -o compress=zstd:1 /dev/nvme2n1p1
btrfs subvolume create /mnt/top/root
btrfs subvolume create /mnt/top/home
mount_at btrfs -t btrfs -o subvol=root,compress=zstd:1 /dev/nvme2n1p1
mount_at btrfs/home -t btrfs -o subvol=home,compress=zstd:1 /dev/nvme2n1p1
fstab btrfs <<END
UUID=$(uuid /dev/nvme2n1p1) / btrfs subvol=root,compress=zstd:1 0 0
UUID=$(uuid /dev/nvme2n1p1) /home btrfs subvol=home,compress=zstd:1 0 0
END

mkfs.ext4 -q /dev/nvme3n1p1
cryptsetup luksFormat -q --type luks2 --pbkdf argon2id --pbkdf-memory 32 \
	--pbkdf-force-iterations 4 --key-file /passphrase /dev/nvme3n1p2
cryptsetup open --key-file /passphrase /dev/nvme3n1p2 dm_crypt-0
lvm vgcreate secret /dev/mapper/dm_crypt-0
lvm lvcreate -y -L 32m -n root secret
mkfs.ext4 -q /dev/secret/root
mount_at luks -t ext4 /dev/secret/root
mount_at luks/boot -t ext4 /dev/nvme3n1p1
fstab luks <<END
/dev/mapper/secret-root / ext4 defaults 0 1
UUID=$(uuid /dev/nvme3n1p1) /boot ext4 defaults 0 1
END

/usr/local/bin/mkfs.vfat /dev/nvme4n1p1
mkntfs -q -Q /dev/nvme4n1p3
mkntfs -q -Q /dev/nvme4n1p4
mkdir /mnt/windows
ntfs-3g /dev/nvme4n1p3 /mnt/windows
mkdir -p /mnt/windows/Windows/System32

homes="/mnt/ubuntu/home /mnt/rhel/home /mnt/btrfs/home /mnt/luks/home /mnt/windows/Users"
for home in $homes; do
	mkdir -p "$home/ana"
	cp /thesis "$home/ana/thesis.pdf"
	echo draft >"$home/ana/notes"
	echo letter >"$home/ana/letter"
	[ "$home" = /mnt/windows/Users ] ||
		/usr/local/bin/tar -x -f /tree.tar --xattrs --xattrs-include='*' -C "$home"
done
# sync does not reach ntfs-3g.
/usr/local/bin/sync /mnt/windows/Users/ana/*
mark

for home in $homes; do
	rm "$home/ana/thesis.pdf"
	# It may well get the same inode.
	echo pay >"$home/ana/READ_ME"
	echo DRAFT | dd of="$home/ana/notes" conv=notrunc 2>/dev/null
	mv "$home/ana/letter" "$home/ana/letter.locked"
done
echo kernel | tee /mnt/ubuntu/boot/vmlinuz >/mnt/rhel/boot/vmlinuz
echo THIN >/mnt/rhel/srv/data
/usr/local/bin/sync /mnt/windows/Users/ana/*
mark
