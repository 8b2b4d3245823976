#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Downloads SPDK and builds it in the given folder, unless that is already done.
#
# Debian has no SPDK package, but its ceph source package carries a whole SPDK tree with DPDK and
# isa-l. Taking it from there needs only the mirror and the keys that apt already trusts.
set -euo pipefail

dest=$(realpath -m "${1:?usage: $0 FOLDER}")
readonly tree=src/nvmeof/gateway/spdk oldest_version=26.01
# The releases on which all of make test has passed.
readonly tested_versions="26.01"
options=(--disable-tests --disable-unit-tests --disable-examples --disable-apps --without-nvme-cuse)
# So that a package runs on other machines. isa-l still picks the best code for the CPU it finds.
[[ $(uname -m) != x86_64 ]] || options+=(--target-arch=x86-64-v2)
work=$dest.download
log=$dest.log

# shellcheck source=scripts/host.sh
. "$(dirname "$0")/host.sh"

fail() {
	echo "$*" >&2
	echo "To use an SPDK of your own ($oldest_version or later): make SPDK_ROOT=DIR" >&2
	exit 1
}

# Debian changes the package without notice, so what comes is not always the same.
warn_if_untested() {
	local version
	version=$(<"$dest/VERSION")
	[[ " $tested_versions " == *" ${version%.*} "* && $version != *-* ]] ||
		echo "Warning: $dest is SPDK $version, which bdev_timetravel was never tested with" \
			"(only with $tested_versions). Run 'make test' before you trust it with data, or" \
			"use an SPDK of your own: make SPDK_ROOT=DIR" >&2
}

# Uses a private list and state, so that the system's apt stays as it is.
download() {
	local suite=$1 mirror=$2
	rm -rf "$work"
	mkdir -p "$work"/{lists/partial,cache/archives/partial,none}
	echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
		>"$work/sources.list"
	cat >"$work/apt.conf" <<-END
		Dir::Etc::SourceList "$work/sources.list";
		Dir::Etc::SourceParts "$work/none";
		Dir::State::Lists "$work/lists";
		Dir::Cache "$work/cache";
		APT::Sandbox::User "$(id -un)";
	END
	(cd "$work" && apt-get -c apt.conf update &&
		apt-get -c apt.conf source --tar-only --download-only "ceph/$suite") >>"$log" 2>&1
}

unpack() {
	local version
	rm -rf "$dest"
	mkdir -p "$dest"
	tar -xf "$work"/ceph_*.orig.tar.* -C "$dest" --no-same-owner --strip-components=5 \
		--wildcards "*/$tree/*" 2>>"$log" || return 1
	version=$(cat "$dest/VERSION") && dpkg --compare-versions "$version" ge "$oldest_version"
}

fetch() {
	local mirror suite cause="No suite has SPDK $oldest_version or later in its ceph source"
	mirror=$(debian_mirror)
	if [[ -z $mirror ]]; then
		((EUID == 0)) && apt-get -qq update
		mirror=$(debian_mirror)
	fi
	[[ -n $mirror ]] || fail "apt knows no Debian mirror. Run 'apt-get update' as root."
	for suite in forky sid; do
		echo "SPDK 1/3: downloading Debian's ceph source from $suite (250 MB)"
		if ! download "$suite" "$mirror"; then
			cause="apt could not download the ceph source: $(tail -n 1 "$log")"
		elif unpack; then
			rm -rf "$work"
			return
		fi
	done
	fail "$cause"$'\n'"See $log."
}

# Prints a sign of life twice a minute, until its input ends.
show_progress() {
	local line latest="" shown=$SECONDS
	# A status over 128 is read's timeout: parts of the build are silent for a long time.
	while IFS= read -r -t 5 line || (($? > 128)); do
		latest=${line:-$latest}
		if ((SECONDS - shown >= 30)); then
			shown=$SECONDS
			echo "  $SECONDS s: ${latest:0:70}"
		fi
	done
}

# The step stays in the foreground, so that Ctrl-C ends it.
run_step() {
	"$@" 2>&1 | tee -a "$log" | show_progress || {
		tail -n 30 "$log" >&2
		fail "'$*' failed. See $log."
	}
}

build() {
	# Ceph's fork registers this log component only in its RBD module, which is not built here.
	local reservations=lib/nvmf/subsystem_rbd_resrv.c
	cd "$dest"
	[[ ! -f $reservations ]] || echo 'SPDK_LOG_REGISTER_COMPONENT(reservation)' >>"$reservations"
	# DPDK needs the Python that has Debian's pyelftools.
	export PATH=/usr/bin:$PATH
	unset MAKEFLAGS MFLAGS MAKELEVEL
	echo "SPDK 2/3: configuring $(cat VERSION)"
	run_step ./configure "${options[@]}"
	# add-crypto.sh builds the little of it that is needed. configure has no option for it.
	sed -i 's/^\(CONFIG_ISAL_CRYPTO?=\)y$/\1n/' mk/config.mk
	echo "SPDK 3/3: compiling, once (a few minutes on 2 cores; log in $log)"
	run_step make -j"$(nproc)"
}

# One that was configured otherwise is built again.
end_if_built() {
	if [[ -f $dest/.built && $(<"$dest/.built") == "${options[*]}" ]]; then
		warn_if_untested
		exit 0
	fi
}

end_if_built
mkdir -p "$(dirname "$dest")"
exec 9>"$dest.lock"
flock --nonblock 9 || {
	echo "Waiting for another make that is preparing $dest"
	flock 9
}
end_if_built
: >"$log"
fetch
warn_if_untested
build
echo "${options[*]}" >"$dest/.built"
echo "SPDK is ready in $dest"
