#!/usr/bin/env bash
# record.sh [FOLDER [NAME...]]
# Runs each program on the real card, and writes what it prints and its exit code to FOLDER/NAME.out.
# Of a line with a time, the median of 9 runs is kept.
set -euo pipefail
cd "$(dirname "$0")"
folder=${1:-h100}
built=$(mktemp -d)
trap 'rm -r "$built"' EXIT
names=("${@:2}")
((${#names[@]})) || names=(clusters cooperative cub device_calls errors jacobi letters managed matmul nbody streams
    textures threads thrust vector_add)

for name in "${names[@]}"; do
    more=()
    [[ $name == nbody ]] && more=(-rdc=true nbody_force.cu)
    nvcc -arch=native -DcudaThreadSynchronize=cudaDeviceSynchronize -DcudaThreadExit=cudaDeviceReset \
        "$name.cu" "${more[@]}" -o "$built/$name" &
done
wait

for name in "${names[@]}"; do
    arguments=()
    [[ $name == letters ]] && arguments=(one "two words")
    runs=9
    grep -q -e ' timed(' -e 'time in us' "$name.cu" || runs=1
    for ((run = 0; run < runs; run++)); do
        code=0
        "$built/$name" "${arguments[@]}" <<<"the quick brown fox jumps over the lazy dog" >"$built/run" || code=$?
        echo "exit code $code" | cat "$built/run" - | nl -b a -s : -w 1
    done | sort -t : -k 1,1n -k 3,3g | awk -v runs=$runs 'NR % runs == (runs + 1) / 2 % runs' | cut -d : -f 2- >"$folder/$name.out"
done
