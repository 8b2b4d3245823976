#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Installs whichever Debian packages of a group are missing.
set -euo pipefail

case "${1:-}" in
build)
	packages=(build-essential pkg-config python3 xz-utils dpkg-dev debian-archive-keyring patch
		meson ninja-build nasm autoconf automake libtool python3-pyelftools python3-setuptools
		libnuma-dev uuid-dev libaio-dev libssl-dev libncurses-dev libcunit1-dev liblzf-dev)
	;;
test)
	packages=(python3-pytest qemu-system-x86 busybox-static cpio kmod e2fsprogs iproute2 util-linux)
	;;
lint)
	packages=(clang-format clang-tidy shellcheck python3-venv)
	;;
*)
	echo "usage: $0 build|test|lint" >&2
	exit 2
	;;
esac

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian, so nothing is installed. The $1 step needs: ${packages[*]}" >&2
	exit 0
fi

missing=()
for package in "${packages[@]}"; do
	status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
	[[ $status == installed ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing Debian packages: ${missing[*]}"
as_root=()
((EUID == 0)) || as_root=(sudo)
"${as_root[@]}" apt-get -qq update
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
	apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null
