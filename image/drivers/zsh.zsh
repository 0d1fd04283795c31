# Berth's driver for Zsh. The protocol is described in agent/code/interpreter.h.
# The user's code shares this shell, hence the prefixed names and `builtin`.

zmodload zsh/system
sysopen -r -o cloexec -u _berth_requests /dev/fd/3
sysopen -w -o cloexec -u _berth_replies /dev/fd/4
exec 3<&- 4>&-

_berth_reply() { builtin print -ru $_berth_replies -- "$1" }

_berth_check() {
	emulate -L zsh
	local report match mbegin mend MATCH MBEGIN MEND
	report=$(/proc/$$/exe -fn $1 2>&1) || [[ -z $report ]] && return
	[[ ${report#$1} =~ $':([0-9]+): ([^\n]*)' ]]
	_berth_reply "invalid ${match[1]:-1} ${match[2]:-not a script}"
}

# This loop is not in a function, where `typeset` would make the user's variables local.
TRAPINT() { return $_berth_on_interrupt }
_berth_on_interrupt=0
_berth_reply 'done 0'
while IFS=' ' builtin read -r -u $_berth_requests _berth_verb _berth_argument; do
	_berth_status=0
	case $_berth_verb in
	run)
		# The inner loop is there for a stray `break`.
		repeat 1 {
			{
				_berth_on_interrupt=130 _berth_status=1
				builtin source "$_berth_argument"
				{ _berth_status=$? } 2>/dev/null
			} always {
				# A script's strict options are meant for that script alone.
				{ builtin set +euxv } 2>/dev/null
				_berth_on_interrupt=0 TRY_BLOCK_ERROR=0 TRY_BLOCK_INTERRUPT=0
			}
		}
		;;
	check) _berth_check "$_berth_argument" ;;
	path) PATH=$_berth_argument ;;
	set) builtin export "${_berth_argument?}" ;;
	esac
	_berth_reply "done $_berth_status"
done
