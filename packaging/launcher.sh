#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Installed as both timekits and tt_rpc. Runs the script of that name on the installed files.
set -eu

self=$(readlink -f "$0")
prefix=${self%/bin/*}
private=$prefix/lib/bdev_timetravel
case $self in
*/tt_rpc) script=rpc.py ;;
*) script=timekits ;;
esac

# The system's packages are for the system's Python, whichever one comes first in PATH.
SPDK_ROOT=$private/spdk TT_BUILD=$prefix exec @PYTHON@ "$private/scripts/$script" "$@"
