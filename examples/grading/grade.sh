#!/usr/bin/env bash
# Usage: grade.sh HOMEWORK.ron FOLDER
# Prints a verdict for each .cu file in the folder, and leaves its report beside it as NAME.txt.
set -uo pipefail
shopt -s nullglob

for submission in "${2:?usage: grade.sh HOMEWORK.ron FOLDER}"/*.cu; do
    warpsim run "$1" --source "$submission" --max-cycles 100000 >"${submission%.cu}.txt" 2>&1
    case $? in
    0) verdict="passed" ;;
    1) verdict="failed" ;;
    *) verdict="not run" ;;
    esac
    printf '%-8s %s\n' "$verdict" "$(basename "$submission")"
done
