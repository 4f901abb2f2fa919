# Stands in for nvcc in a Make or CMake build. The lines above set:
#   real, host   the toolkit's nvcc and the host compiler
#   mark         a file to create, which shows that the build came through here
#   code, extra  the cell's -gencode options, and other options to add
#   wanted       the cell's architectures, like " 75 90 "
#   known        the toolkit's architectures, spelled likewise, and `newest`, the last of them
set -f
: >"$mark"

# Take the architecture and host compiler options out of the arguments.
listed='' single='' option=''
for word do
    shift
    [ -z "$option" ] || word=$option=$word
    option=''
    case $word in
    -gencode | --generate-code | -arch | --gpu-architecture | -code | --gpu-code | -ccbin | --compiler-bindir)
        option=$word ;;
    -ccbin=* | --compiler-bindir=*) ;;
    -arch=native | -arch=all* | --gpu-architecture=native | --gpu-architecture=all*) ;;
    -gencode=* | --generate-code=*) listed="$listed $word" ;;
    -arch=* | --gpu-architecture=* | -code=* | --gpu-code=*) single="$single $word" ;;
    *) set -- "$@" "$word" ;;
    esac
done

# Of a list that has the cell's architecture, the others only cost time. One that the toolkit has dropped
# stays, so that the build breaks here as it would for anyone.
narrowed='' too_new='' has_wanted=''
for entry in $listed; do
    number=${entry##*_}
    number=${number%%[!0-9]*}
    case $wanted in *" $number "*)
        narrowed="$narrowed $entry" has_wanted=yes
        continue ;;
    esac
    case $known in *" $number "*) continue ;; esac
    if [ "${number:-0}" -gt "$newest" ]; then too_new="$too_new sm_$number"; else narrowed="$narrowed $entry"; fi
done
if [ -n "$has_wanted" ]; then
    listed=$narrowed
    for name in $too_new; do
        echo "nvcc warning : the build also asks for $name, which is newer than this toolkit and was left out" >&2
    done
fi
[ -n "$listed$single" ] || listed=$code

# shellcheck disable=SC2086
exec "$real" -ccbin "$host" $single $listed $extra "$@"
