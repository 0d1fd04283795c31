# shellcheck shell=bash
# What the scripts in this folder share. Progress goes to stderr, so stdout stays a result.

set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside the checkout, so that all checkouts share one engine and one set of downloads.
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/berth
export ENGINE_HOST=unix:///run/berth-engine/docker.sock
export ENGINE_NETNS=/run/netns/berth-engine
export BASE_IMAGE=berth-debian:13
export PATH=$PATH:/usr/sbin:/sbin:$CACHE/docker/bin
mkdir -p "$CACHE"

say() { printf '==> %s\n' "$*" >&2; }
die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}
have() { command -v "$1" >/dev/null; }

as_root() {
	if [ "$EUID" = 0 ]; then
		"$@"
	elif have sudo; then
		sudo "$@"
	else
		die "'$1' needs root and there is no sudo: install sudo, or run this as root"
	fi
}

# locked NAME COMMAND...: one at a time on this machine. Daemons that COMMAND starts get no lock.
locked() {
	(
		flock 9
		"${@:2}" 9>&-
	) 9>"$CACHE/$1.lock"
}

# await SECONDS COMMAND...: for conditions in other programs that have no way to signal them.
await() {
	local deadline=$((SECONDS + $1))
	until "${@:2}" >/dev/null 2>&1; do
		[ "$SECONDS" -lt "$deadline" ] || return 1
		sleep 0.1
	done
}

# The Debian mirror that this machine uses; nothing on another distribution.
debian_mirror() {
	# shellcheck disable=SC2016 # apt expands these
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# apt_of_debian_13 ARGUMENT...: an apt-get whose files are all in the current folder.
apt_of_debian_13() {
	mkdir -p lists/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) trixie main" \
		>sources.list
	apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/lists" \
		-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=- \
		-o "APT::Sandbox::User=$(id -un)" -o Dir::State::Status=/dev/null "$@"
}

# download_from_debian_13 PACKAGE...: into the current folder, checked against Debian's key.
download_from_debian_13() { apt_of_debian_13 update && apt_of_debian_13 download "$@"; }

# unpack_packages FOLDER: unpacks the .deb files in FOLDER there, installing nothing.
unpack_packages() {
	local package
	for package in "$1"/*.deb; do
		dpkg-deb --extract "$package" "$1"
		rm "$package"
	done
}

# Prints the comment that opens the calling script.
usage() {
	sed -n '2,/^# shellcheck/{/^# shellcheck/!s/^# \?//p}' "tools/${0##*/}" >&2
	exit 2
}

# Builds with every core, whatever flags a make above this script was given.
build() { MAKEFLAGS='' make -j"$(nproc)" SANITIZE= "$@" >&2; }

use_node() {
	local node
	node=$(tools/node 20)
	[ "$(command -v node)" -ef "$node" ] || PATH=${node%/*}:$PATH
}

install_node_modules() {
	cmp -s package-lock.json node_modules/.installed && return
	say "Installing the npm packages of package.json"
	npm ci --prefer-offline --ignore-scripts --no-audit --no-fund --loglevel=error >&2
	cp package-lock.json node_modules/.installed
}
