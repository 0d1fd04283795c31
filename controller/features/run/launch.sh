# shellcheck shell=sh
# Runs in a workstation, before the lines that launch.c makes of an assistant's definition.
fail() {
	echo "berth run: $*" >&2
	exit 127
}

# install_once PROGRAM SCRIPT. The note is left by an installation that was cut short.
install_once() {
	note=$HOME/.cache/berth-installing-${1##*/}
	if command -v "$1" >/dev/null && [ ! -e "$note" ]; then return; fi
	mkdir -p "${note%/*}"
	(
		! command -v flock >/dev/null || flock 9
		if command -v "$1" >/dev/null && [ ! -e "$note" ]; then exit; fi
		echo "Installing $1, which is needed once in each workspace."
		: >"$note" && sh -ec "$2" 9>&- && rm "$note"
	) 9>"$HOME/.cache/berth-install.lock" </dev/null >&2 ||
		fail "could not install $1, with: $2"
}

require() {
	command -v "$1" >/dev/null || fail "this workspace has no $1$2"
}
