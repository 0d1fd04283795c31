# Berth's driver for Fish. The protocol is described in agent/code/interpreter.h.
# The user's code shares this shell, hence the prefixed names and `builtin`.

function _berth_check --argument-names file
    set -l report ($_berth_fish --no-config --no-execute $file 2>&1) && return
    set -l found (string match --regex '\(line (\d+)\): (.*)' -- $report) '' 1 'not a script'
    builtin echo "invalid $found[2] $found[3]" >&4
end

# In a file that is being sourced, `exit` leaves only that file.
function _berth_interrupt --on-signal INT
    set -q _berth_running && exit 130
end

set -g _berth_fish (status fish-path)
builtin echo 'done 0' >&4
while builtin read -g _berth_verb _berth_argument </dev/fd/3
    set -g _berth_status 0
    switch $_berth_verb
        case run
            set -g _berth_running
            builtin source $_berth_argument 3<&- 4>&-
            set -g _berth_status $status
            set -e _berth_running
        case check
            _berth_check $_berth_argument
        case path
            set -gx PATH (string split : -- $_berth_argument)
        case set
            set -gx (string split --max 1 = -- $_berth_argument)
    end
    builtin echo "done $_berth_status" >&4
end
