# Process 1 of every container: runs the commands that arrive on standard input, one at a time, until that closes.
# Arguments: who is to own what root writes (or ""), the driver's library folder (or ""), then the writable mounts.
#
# A request is one line a word: ":" and the word, escaped for printf %b. Words are data, and never evaluated.
# They are the working folder, the file for standard input, NAME=VALUE..., "--", and the argv.
# "!MARK" runs it. Each output stream then ends with "MARK STATUS ENDING", where ENDING is "exit" or "signal".

# Anywhere but in a PID namespace of its own, `kill -1` would reach the user's other processes.
[ $$ = 1 ] || { echo "the container has no PID namespace of its own" >&2; exit 1; }

# As "sh", bash does not remark on signals.
[ -z "$BASH_VERSION" ] || set +o posix

_owner=$1 _driver=$2 _notice=/dev/shm/.cuda-evidence-notice
shift 2
: >"$_notice"
exec 3<&0 4>&2 2>/dev/null

read_request() {
    while IFS= read -r _line; do
        case $_line in
        :*\\*) _line=$(printf '%b.' "${_line#:}") && set -- "$@" "${_line%.}" ;;
        :*) set -- "$@" "${_line#:}" ;;
        !*) _mark=${_line#!} && supervise "$@" && return ;;
        esac
    done
    return 1
}

supervise() {
    stop_when_told <&3 &
    { (start "$@") 2>&4 3<&- 4>&-; } 2>"$_notice"
    _status=$?
    # `exit 139` and SIGSEGV give one status, but the shell remarks on a signal.
    if [ -s "$_notice" ]; then _ending=signal; else _ending=exit; fi
    kill -9 -1
    wait
    # Or bash would save its remark on the watcher for the next command.
    jobs >/dev/null
}

# A line means that a limit was passed, and the end of input that the harness is gone.
stop_when_told() {
    trap '' HUP TERM
    read -r _line
    while :; do kill -9 -1; done
}

start() {
    cd "$1" && [ -r "$2" ] || refuse "$1 or $2 is missing in the container"
    exec <"$2"
    shift 2
    unset OLDPWD HOSTNAME
    while [ "$1" != -- ]; do
        command export "$1" || refuse "the container's shell cannot set ${1%%=*}"
        shift
    done
    shift
    [ -z "$_driver" ] || export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$_driver"
    case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] ;;
    *) command -v -- "$1" >/dev/null ;;
    esac || refuse "$1: no such program in the container; name an image that has it, or use --runner host"
    exec "$@"
}

refuse() {
    printf 'cannot start %s\n' "$1" >&2
    exit 127
}

while read_request; do
    [ -z "$_owner" ] || [ $# = 0 ] || find "$@" -xdev -user 0 -exec chown -h "$_owner" {} +
    echo "$_mark $_status $_ending"
    echo "$_mark $_status $_ending" >&4
done
