#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Stops the service before its files go. Stores are never touched.
set -eu

if [ "$1" = remove ] && [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
	systemctl disable --now bdev-timetravel.service
fi
# dpkg does not know of what Python has cached, and would leave those folders behind.
find "${DPKG_ROOT-}/usr/lib/bdev_timetravel" -name __pycache__ -prune -exec rm -r {} + || true
