#!/bin/busybox sh
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=dash
# The guest's first process: connects the disks, runs the test's script and powers off.

/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys

set_up() {
	local module port nqn disk=0
	for module in /modules/*; do
		insmod "$module" || return
	done
	# The addresses of QEMU's user networking, where 10.0.2.2 is the host's loopback.
	ip address add 10.0.2.15/24 dev eth0 && ip link set eth0 up || return
	while read -r port nqn; do
		echo "transport=tcp,traddr=10.0.2.2,trsvcid=$port,nqn=$nqn" >/dev/nvme-fabrics || return
		until blockdev --getsize64 "/dev/nvme${disk}n1" >/dev/null 2>&1; do
			sleep 0.1
		done
		disk=$((disk + 1))
	done </disks
}

# The second serial port carries only the script's output. The first is the kernel's console.
{
	set_up && sh -e -o pipefail /script
	printf '\nexit status %d\n' $?
} >/dev/ttyS1 2>&1

# Without a sync or an unmount, so that a script can leave its disks as a power cut would.
poweroff -f -n
