#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Stops the services before their files go. Stores are never touched.
set -eu

if [ "$1" = remove ] && [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
	systemctl stop 'bdev-timetravel-replicate@*.service'
	# The watcher first, or it would report that the target is down.
	for unit in bdev-timetravel-watch.service bdev-timetravel.service; do
		systemctl disable --now "$unit"
	done
fi
# dpkg does not know of what Python has cached, and would leave those folders behind.
find "${DPKG_ROOT-}/usr/lib/bdev_timetravel" -name __pycache__ -prune -exec rm -r {} + || true
