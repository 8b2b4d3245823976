#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Prints the path of the Python from which the checkout's environment is made, and on which the
# installed tools run. The system's comes first, whichever one is first in PATH.
set -euo pipefail

readonly probe='
import os, sys
if sys.version_info >= (3, 11):
    # An environment may be removed, so take the Python that it was made from.
    print(sys.executable if sys.prefix == sys.base_prefix else os.path.realpath(sys.executable))'

candidates=(/usr/bin/python3 python3 python3.{11..19})
[[ -z ${BASE_PYTHON-} ]] || candidates=("$BASE_PYTHON")
for candidate in "${candidates[@]}"; do
	if path=$("$candidate" -I -c "$probe" 2>/dev/null) && [[ -n $path ]]; then
		echo "$path"
		exit
	fi
done
if [[ -n ${BASE_PYTHON-} ]]; then
	echo "BASE_PYTHON=$BASE_PYTHON is not Python 3.11 or later." >&2
else
	echo "Python 3.11 or later is needed. Install it, or name it: make BASE_PYTHON=FILE" >&2
fi
exit 1
