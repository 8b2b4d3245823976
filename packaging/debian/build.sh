#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Packs what `make install` installs as a .deb. mk/install.mk sets the environment.
set -euo pipefail
umask 022

folder=${1:?usage: $0 FOLDER MAINTAINER}
maintainer=${2:?usage: $0 FOLDER MAINTAINER}
here=$(dirname "$0")
architecture=$(dpkg --print-architecture)
deb=$folder/bdev-timetravel_${VERSION}_$architecture.deb
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/debian/bdev-timetravel

BASE_PYTHON=/usr/bin/python3 DESTDIR=$stage PREFIX=/usr SYSCONFDIR=/etc \
	"$here/../files.sh" install >/dev/null
cp LICENSE "$stage/usr/share/doc/bdev-timetravel/copyright"
# This also fails if they could not be made.
gzip -9n "$stage"/usr/share/man/man1/*.1
read -ra programs <<<"${PROGRAMS:?}"
programs=("${programs[@]/#/$stage/usr/bin/}")
# Symbols stay, for backtraces.
strip --strip-debug "${programs[@]}" "$stage"/usr/lib/*.a

# dpkg-shlibdeps insists on the layout of a source package.
mkdir "$stage/DEBIAN"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps --warnings=0 -O "${programs[@]}")

control=$(<"$here/control.in")
control=${control/@VERSION@/$VERSION}
control=${control/@ARCHITECTURE@/$architecture}
control=${control/@MAINTAINER@/"$maintainer"}
control=${control/@SIZE@/$(du -sk "$stage" | cut -f1)}
echo "${control/@LIBRARIES@/${libraries#*=}}" >"$stage/DEBIAN/control"

for script in preinst postinst prerm; do
	install "$here/$script.sh" "$stage/DEBIAN/$script"
done
features=$("$here/cpu-features.sh" "$SPDK")
sed -i "s/@CPU_FEATURES@/$features/" "$stage/DEBIAN/preinst"
(
	cd "$stage"
	find etc -type f -printf '/%p\n' | sort >DEBIAN/conffiles
	find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums
)

mkdir -p "$folder"
dpkg-deb --root-owner-group -Zgzip -z6 --build "$stage" "$deb" >/dev/null
echo "Built $deb"
echo "${features:+It installs only on a CPU with: $features}"
