#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Starts and restarts nothing: the target keeps a core busy, and a restart stalls its guests.
set -eu

if [ "$1" = configure ] && [ -z "${DPKG_ROOT-}" ] && [ -d /run/systemd/system ]; then
	systemctl daemon-reload
fi
