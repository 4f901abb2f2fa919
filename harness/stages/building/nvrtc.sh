#!/bin/sh
# Builds nvrtc_compile.c, which lies beside this script, and runs it with the toolkit's headers in reach.
unset SUNPRO_DEPENDENCIES CC_PRINT_HEADERS
home=${CUDA_HOME:-$(dirname "$(command -v nvcc)")/..}
for top in "$home"/targets/*-linux "$home" /usr; do
    [ -e "$top/include/cuda_runtime.h" ] && break
done
export LIBRARY_PATH="${LIBRARY_PATH:+$LIBRARY_PATH:}$top/lib:$top/lib64"
gcc "$0_compile.c" -I"$top/include" -lnvrtc -Wl,--allow-shlib-undefined -o "$0_compile" || exit 127
LD_LIBRARY_PATH="$LIBRARY_PATH" exec "$0_compile" "$@" -I"$top/include" -I"$top/include/cccl"
