# Opens the stand-in for every compiler, and notes each command that a Make rule gives. The lines above set:
#   calls   the folder for the notes
#   dry     whether to compile nothing, and leave files that only name the commands which led to them
# Make exports the rule's target as CUDA_EVIDENCE_TARGET. A compiler's own calls to another are not commands.
if [ -n "$CUDA_EVIDENCE_TARGET" ] && [ -z "$CUDA_EVIDENCE_COMMAND" ]; then
    CUDA_EVIDENCE_COMMAND=$(mktemp "$calls/XXXXXXXX.command") || exit
    export CUDA_EVIDENCE_COMMAND
    note=$CUDA_EVIDENCE_COMMAND

    words() { # with the options of response files in their place
        previous=''
        for word do
            case "$previous $word" in
            *\ --options-file | *\ -optf) ;;
            --options-file\ * | -optf\ * | *\ @*) xargs printf '%s\n' <"${word#@}" ;;
            *) printf '%s\n' "$word" ;;
            esac
            previous=$word
        done
    }
    settings="$NVCC_PREPEND_FLAGS;$NVCC_APPEND_FLAGS;$CPATH;$C_INCLUDE_PATH;$CPLUS_INCLUDE_PATH;$LIBRARY_PATH"
    { printf '%s\n' "$(pwd -P)" "${0##*/}" "$CUDA_EVIDENCE_TARGET" "$settings"; words "$@"; } >"$note" 2>/dev/null

    pretend() {
        output='' suffix='' stems='' parts='' folders='' libraries='' previous='' rules=''
        while IFS= read -r word; do
            case "$previous $word" in
            -o\ * | --output-file\ *) output=$word ;;
            -MF\ *) : >"$word" ;;
            -L\ * | *\ -L?*) folders="$folders ${word#-L}" ;;
            *\ -o=* | *\ --output-file=*) output=${word#*=} ;;
            *\ -E) return 1 ;;
            *\ -M | *\ -MM) rules=yes ;;
            *\ -c | *\ -dc | *\ --compile | *\ --device-c) suffix=.o ;;
            *\ -ptx | *\ --ptx | *\ -cubin | *\ --cubin | *\ -fatbin | *\ --fatbin) suffix=.${word##*-} ;;
            *\ -l?*) libraries="$libraries ${word#-l}" ;;
            *\ -* | -MT\ *) ;;
            *.cu | *.c | *.cc | *.cpp | *.cxx | *.hip) word=${word##*/} stems="$stems ${word%.*}" ;;
            *.o | *.obj | *.a | *.so | *.so.*) parts="$parts $word" ;;
            esac
            previous=$word
        done
        [ -n "$stems$parts" ] || return 1
        if [ -n "$rules" ]; then : >"${output:-/dev/null}"; exit; fi
        for folder in $folders; do
            for name in $libraries; do parts="$parts $folder/lib$name.a $folder/lib$name.so"; done
        done
        made=$(
            printf '#!/bin/sh\n# made by %s\n' "${note##*/}"
            for part in $parts; do
                case $(realpath -q -- "$part") in "${calls%/*}"/*) grep -ahos '# made by .*\.command' -- "$part" ;; esac
            done
        )
        if [ -z "$output" ] && [ -n "$suffix" ]; then
            for stem in $stems; do echo "$made" >"$stem$suffix"; done
        else
            echo "$made" >"${output:-a.out}" && chmod +x "${output:-a.out}"
        fi
        exit
    }
    [ -z "$dry" ] || { read -r _ && read -r _ && read -r _ && read -r _ && pretend; } <"$note"

    "$0" "$@" >"$note.out" 2>"$note.err"
    status=$?
    cat "$note.out"
    cat "$note.err" >&2
    exit $status
fi
