# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# What this system can install and download. Other scripts source this.

os_release() (
	ID=linux PRETTY_NAME="this system"
	# shellcheck source=/dev/null
	[[ ! -r /etc/os-release ]] || . /etc/os-release
	[[ $1 == ID ]] && echo "$ID" || echo "$PRETTY_NAME"
)

# Some systems have one of the two without the other.
has_apt() {
	command -v dpkg-query >/dev/null && command -v apt-get >/dev/null
}

debian_mirror() {
	# shellcheck disable=SC2016 # apt expands these.
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# Debian itself knows no mirror until apt has fetched its lists. Some of its derivatives use one.
can_download_spdk() {
	has_apt && [[ $(os_release ID) == debian || -n $(debian_mirror) ]]
}
