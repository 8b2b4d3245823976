#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Makes a Python environment with exactly the packages of a lock file, unless that is already done.
set -euo pipefail

venv=${1:?usage: $0 FOLDER LOCK_FILE}
lock=${2:?usage: $0 FOLDER LOCK_FILE}
# Written last. The scripts use no environment that lacks it.
stamp=$venv/made-from
python=$("$(dirname "$0")/find-python.sh")
wanted=$(echo "$python" && "$python" -V && cat "$lock")

mkdir -p "$(dirname "$venv")"
exec 9>"$venv.lock"
flock 9
[[ ! -f $stamp || ! -x $venv/bin/python || $(<"$stamp") != "$wanted" ]] || exit 0

echo "Installing the Python packages of $lock in $venv"
rm -f "$stamp"
# With -I, what PYTHONPATH offers does not pass for installed.
"$python" -I -m venv --clear "$venv"
if ! "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-deps \
	--requirement "$lock"; then
	echo "pip could not install them. It needs PyPI, or PIP_INDEX_URL or PIP_FIND_LINKS set to" \
		"a copy. 'make install' and 'make deb' work without them." >&2
	exit 1
fi
echo "$wanted" >"$stamp"
