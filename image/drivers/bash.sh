# shellcheck shell=bash
# Berth's driver for Bash. The protocol is described in agent/code/interpreter.h.
# The user's code shares this shell, hence the prefixed names and `builtin`.

exec {_berth_requests}<&3 {_berth_replies}>&4 3<&- 4>&-
shopt -s expand_aliases

_berth_reply() { builtin printf '%s\n' "$1" >&"$_berth_replies"; }

_berth_check() {
	local report pattern=$': line ([0-9]+): ([^\n]*)'
	report=$("$BASH" -O extglob -n "$1" 2>&1) && return
	[[ $report =~ $pattern ]]
	_berth_reply "invalid ${BASH_REMATCH[1]:-1} ${BASH_REMATCH[2]:-not a script}"
}

# Bash has no exceptions. This makes every function and file return in place of its next command.
_berth_unwind() {
	builtin set +e -T
	builtin trap '[[ ${#BASH_SOURCE[@]} == 1 ]] || return 130' DEBUG
}

# A script's EXIT trap and strict options are meant for that script, and not for the calls after it.
_berth_finish() {
	builtin set +euxvT
	builtin read -rd '' _berth_text <"$_berth_argument"
	[[ $_berth_text == *trap* ]] || return 0
	builtin eval "builtin set -- $(builtin trap -p EXIT)"
	builtin trap - EXIT
	_berth_text=${3:-}
	(builtin exit "$_berth_status")
	builtin eval "$_berth_text"
}

# This loop is not in a function, where `declare` would make the user's variables local.
trap : INT
_berth_reply 'done 0'
while IFS=' ' builtin read -r -u "$_berth_requests" _berth_verb _berth_argument; do
	_berth_status=0
	case $_berth_verb in
	run)
		BASH_ARGV0=$_berth_argument
		builtin trap _berth_unwind INT
		# The inner loop is there for a stray `break`.
		# shellcheck disable=SC1090,SC2043
		for _ in once; do
			builtin source "$_berth_argument" {_berth_requests}<&- {_berth_replies}>&-
		done
		{ _berth_status=$? && builtin trap - DEBUG && builtin trap : INT && builtin set +x; } 2>/dev/null
		_berth_finish
		;;
	check) _berth_check "$_berth_argument" ;;
	path) PATH=$_berth_argument ;;
	set) builtin export "${_berth_argument?}" ;;
	esac
	_berth_reply "done $_berth_status"
done
