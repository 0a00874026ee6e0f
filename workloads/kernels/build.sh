#!/usr/bin/env bash
# Compiles the given .cu or .py files in this folder, or all the .cu files, to the .ptx files that warpsim embeds.
# Each carries the oldest PTX version that ptxas accepts for it, so that old drivers load it. A first line such as
# `// nvcc: -G` gives flags in place of -lineinfo, and may name an -arch in place of sm_75.
# A .py file needs triton or numba-cuda[cu13].
set -euo pipefail
cd "$(dirname "$0")"
(($#)) || set -- *.cu

for source in "$@"; do
    source=$(basename "$source")
    ptx=${source%.*}.ptx
    if [[ $source == *.py ]]; then
        python3 -B "$source" >"$ptx"
    else
        read -ra flags <<<"$(sed -n '1s|^// nvcc: ||p' "$source")"
        ((${#flags[@]})) || flags=(-lineinfo)
        [[ ${flags[*]} == *-arch=* ]] || flags+=(-arch=sm_75)
        # A debug build records its folder by the name in PWD, and this name is the same on every machine.
        PWD=/proc/self/cwd nvcc -ptx "${flags[@]}" "$source" -o "$ptx"
    fi
    # Keep only the name of each source file: its folder is this machine's.
    sed -E -i 's|^(\s*\.file\s+[0-9]+\s+")[^"]*/|\1|' "$ptx"
    # This hint alone would need PTX 8.3.
    sed -i '/\.pragma "used_bytes_mask/d' "$ptx"
    target=$(sed -En 's/^\.target (sm_[0-9a-z]+).*/\1/p' "$ptx")
    for version in 6.{3..5} 7.{0..8} 8.{0..8} 9.0; do
        sed -E -i "s/^\.version .*/.version $version/" "$ptx"
        if ptxas -arch="$target" "$ptx" -o /dev/null 2>/dev/null; then continue 2; fi
    done
    echo "ptxas accepts $ptx at no version" >&2
    exit 1
done
