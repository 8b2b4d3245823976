#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Puts the product's files in place, or removes them. mk/install.mk sets the environment.
set -euo pipefail
umask 022

# They go into the unit and the pkg-config file, which each have their own special characters.
for name in PREFIX SYSCONFDIR; do
	if [[ ! ${!name} =~ ^/[[:alnum:]/._+-]*$ ]]; then
		echo "$name=${!name} must be an absolute path of letters, digits and / . _ + -" >&2
		exit 2
	fi
done

root=$DESTDIR$PREFIX
private=$root/lib/bdev_timetravel
docs=$root/share/doc/bdev-timetravel
settings=$DESTDIR$SYSCONFDIR/bdev_timetravel
header=$root/include/bdev_timetravel.h
library=$root/lib/libbdev_timetravel.a
pkgconfig=$root/lib/pkgconfig/bdev_timetravel.pc
units=$root/lib/systemd/system
manuals=$root/share/man/man1
completions=$root/share/bash-completion/completions
monitoring=$root/share/bdev-timetravel
read -ra programs <<<"${PROGRAMS:?}"
launchers=(timekits tt_rpc)

put() {
	install -D -m 644 "$1" "$2"
}

put_template() {
	sed -e "s|@PREFIX@|$PREFIX|g; s|@SYSCONFDIR@|$SYSCONFDIR|g; s|@VERSION@|$VERSION|g" \
		-e "s|@LIBRARY_FLAGS@|$LIBRARY_FLAGS|g" "$1" | put /dev/stdin "$2"
}

# Copies the modules among the given paths, which are relative to `from`.
put_python() {
	local from=$1 to=$2
	shift 2
	mkdir -p "$to"
	(cd "$from" && find "$@" -name '*.py' -print0 | tar -c --null -T - --mode=644) |
		tar -x -C "$to" --no-same-owner
}

# The scripts find the package as they do in a checkout, so the layout is a checkout's. SPDK's
# client comes along because Debian has none, and is kept private so that it shadows no other.
install_tools() {
	local name python launcher
	python=$(scripts/find-python.sh)
	launcher=$(<packaging/launcher.sh)
	rm -rf "$private"
	put_python . "$private" rpc/spdk_timetravel scripts/{rpc,checkout}.py
	put scripts/timekits "$private/scripts/timekits"
	put pyproject.toml "$private/pyproject.toml"
	put_python "$SPDK" "$private/spdk" scripts/rpc.py python/spdk
	for name in "${launchers[@]}"; do
		install -D /dev/stdin "$root/bin/$name" <<<"${launcher/@PYTHON@/"${python@Q}"}"
		put packaging/completion.bash "$completions/$name"
	done
}

# Outside Debian, make does not install what this needs, and the product works without the pages.
install_man_pages() {
	command -v help2man >/dev/null &&
		"$(scripts/find-python.sh)" -B packaging/man_pages.py "$root" "${programs[@]}" \
			"${launchers[@]}" ||
		echo "Warning: no man pages. They need help2man, and the tools' Python packages." >&2
}

install_docs() {
	rm -rf "$docs"
	install -D -m 644 -t "$docs" README.md CONTRIBUTING.md LICENSE
	install -D -m 644 -t "$docs/docs" docs/*.md docs/*.png
	install -D -m 644 -t "$docs/examples" packaging/{target.json,options,replicate.conf}
	# These are linked in, and their licences ask that a notice goes with the programs.
	local notice
	for notice in LICENSE licenses/bsd-{2,3}-clause.txt dpdk/license/{README,bsd-3-clause.txt} \
		isa-l{,-crypto}/LICENSE; do
		[[ ! -f $SPDK/$notice ]] || put "$SPDK/$notice" "$docs/spdk/$notice"
	done
}

install_services() {
	local name
	for name in packaging/*.service.in; do
		put_template "$name" "$units/$(basename "$name" .in)"
	done
	rm -rf "$monitoring"
	install -D -m 644 -t "$monitoring" packaging/monitoring/*
}

install_settings() {
	local name
	for name in target.json options; do
		[[ -e $settings/$name ]] || put "packaging/$name" "$settings/$name"
	done
	# It comes to hold the passwords of mail servers and the tokens of webhooks.
	[[ -e $settings/watch.conf ]] || install -m 600 packaging/watch.conf "$settings/watch.conf"
}

install_all() {
	install -D -t "$root/bin" "${programs[@]/#/$OUT/bin/}"
	install_tools
	install_man_pages
	install_docs
	put module/bdev_timetravel/bdev_timetravel.h "$header"
	put "${LIBRARY:?}" "$library"
	put_template packaging/bdev_timetravel.pc.in "$pkgconfig"
	install_services
	install_settings
	echo "Installed in $root, with the configuration in $settings"
}

uninstall_all() {
	local name
	for name in "${programs[@]}" "${launchers[@]}"; do
		rm -f "$root/bin/$name" "$manuals/$name.1" "$completions/$name"
	done
	for name in packaging/*.service.in; do
		rm -f "$units/$(basename "$name" .in)"
	done
	rm -rf "$private" "$docs" "$monitoring" "$header" "$library" "$pkgconfig"
	echo "Removed from $root. Stores stay, and so does the configuration in $settings"
}

case ${1-} in
install) install_all ;;
uninstall) uninstall_all ;;
*)
	echo "usage: $0 install|uninstall" >&2
	exit 2
	;;
esac
