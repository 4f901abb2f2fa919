# Stands in for gcc or g++ in a Make or CMake build, and notes what each call reads. The lines above set:
#   real      the toolkit's host compiler
#   calls     the folder for the notes
#   mirror    the copy of the project, whose place must not show in __FILE__
#   tracing   an option that makes the linker say what it reads
call=$(mktemp "$calls/XXXXXXXX.call") || exit
printf '%s\0' "$(pwd -P)" "$CUDA_EVIDENCE_TARGET" "$@" >"$call"
export SUNPRO_DEPENDENCIES="${call%.call}.d"

links=''
for word do
    case $word in
    -o) links=yes ;;
    -c | -E | -S | -M | -MM)
        links=''
        break ;;
    esac
done
exec "$real" "-fmacro-prefix-map=$mirror/=" "$@" ${links:+"$tracing"}
