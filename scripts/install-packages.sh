#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Installs whichever Debian packages of the given groups are missing.
set -euo pipefail

usage() {
	echo "usage: $0 build|spdk|test|lint..." >&2
	exit 2
}

(($#)) || usage
packages=()
for group; do
	case $group in
	build)
		packages+=(build-essential pkg-config python3 python3-tsk libcunit1-dev liblzf-dev
			e2fsprogs)
		# SPDK does not start without openssl.cnf, which libssl does not bring.
		packages+=(openssl)
		;;
	spdk)
		packages+=(xz-utils dpkg-dev debian-archive-keyring patch meson ninja-build nasm
			autoconf automake libtool python3-pyelftools python3-setuptools libnuma-dev
			uuid-dev libaio-dev libssl-dev libncurses-dev)
		;;
	test)
		packages+=(python3-pytest qemu-system-x86 busybox-static cpio kmod e2fsprogs iproute2
			util-linux libfaketime tzdata python3-matplotlib ntfs-3g wimtools dosfstools
			mtools fdisk nvme-cli clang libclang-rt-dev)
		packages+=(git python3-pip python3-wheel python3-setuptools systemd)
		;;
	lint)
		packages+=(clang-format clang-tidy shellcheck python3-venv)
		;;
	*)
		usage
		;;
	esac
done

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian, so nothing is installed. You need the likes of: ${packages[*]}" >&2
	exit 0
fi

# A parallel make may run this script twice at once, and apt refuses to run beside itself.
exec 9<"$0"
flock 9

# The list includes what installed packages provide, as pkgconf provides pkg-config.
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides} \n' | grep '^installed' |
	tr ',\n' '  ')
missing=()
for package in "${packages[@]}"; do
	[[ $installed == *" $package "* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing Debian packages: ${missing[*]}"
as_root=()
if ((EUID != 0)); then
	if ! command -v sudo >/dev/null; then
		echo "That needs root. As root, run: apt-get install ${missing[*]}" >&2
		exit 1
	fi
	as_root=(sudo)
fi
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 \
	install -y --no-install-recommends "${missing[@]}" >/dev/null
