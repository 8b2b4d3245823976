#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Lists what the build needs, if some of it is missing and make cannot get it on this system.
# The argument is the folder into which make would download SPDK. With SPDK_ROOT there is none.
set -euo pipefail

download_folder=${1-}
report=""

# shellcheck source=scripts/host.sh
. "$(dirname "$0")/host.sh"

need() {
	local what=$1 state=MISSING
	shift
	! "$@" >/dev/null 2>&1 || state="ok"
	report+=$(printf '\n  %-8s %s' "$state" "$what")
}

# apt cannot help a system whose own Python is too old.
will_have_python() {
	"$(dirname "$0")/find-python.sh" ||
		{ has_apt && [[ -z ${BASE_PYTHON-} && ! -e /usr/bin/python3 ]]; }
}

will_have_program() {
	has_apt || command -v "$1"
}

# With the flags of mk/build.mk. CC may hold options.
will_have_header() {
	# shellcheck disable=SC2086
	has_apt || echo "#include <$1>" | ${CC:-cc} ${CFLAGS-} -isystem /usr/include/liblzf -E -
}

will_have_spdk() {
	[[ -z $download_folder || -f $download_folder/.built ]] || can_download_spdk
}

need "Python 3.11 or later, with venv. To name one: make BASE_PYTHON=FILE" will_have_python
need "a C compiler" will_have_header stdio.h
need "pkg-config" will_have_program pkg-config
need "the library liblzf, with its headers" will_have_header lzf.h
need "the library CUnit, with its headers" will_have_header CUnit/Basic.h
need "SPDK 26.01 or later, built. Name its folder: make SPDK_ROOT=DIR" will_have_spdk
if [[ $report == *MISSING* ]]; then
	echo "make cannot get all that it needs on $(os_release PRETTY_NAME):$report" >&2
	echo "It gets everything by itself on Debian 12. See 'Other systems' in docs/install.md." >&2
	exit 1
fi
