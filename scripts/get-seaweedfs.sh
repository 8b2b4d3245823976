#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Installs the S3 server of the tests in the cache, unless it is there, and prints the program's path.
set -euo pipefail

version=4.18
cache=${XDG_CACHE_HOME:-$HOME/.cache}/bdev_timetravel
program=$cache/weed-$version

mkdir -p "$cache"
exec 9>"$program.lock"
flock 9
if [[ ! -x $program ]]; then
	if ! command -v micromamba >/dev/null; then
		echo "The tests of archives need SeaweedFS $version, which Debian does not have. Put" \
			"micromamba (conda-forge's package of that name) in PATH, and this will install it." \
			"Or copy SeaweedFS's program weed to $program" >&2
		exit 1
	fi
	echo "Installing SeaweedFS $version from conda-forge in $cache" >&2
	work=$(mktemp -d "$program.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	# The program is linked statically, so nothing else of the environment is kept.
	micromamba create --quiet --yes --root-prefix "$work/root" --prefix "$work/env" \
		--override-channels --channel conda-forge "seaweedfs==$version" >&2
	mv "$work/env/bin/weed" "$program"
fi
echo "$program"
