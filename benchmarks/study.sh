#!/usr/bin/env bash
# The runs of docs/study.md: benchmarks/study.sh DIR MAX_SEEDS [flags for every command].
# Run again, it reuses finished runs.
set -euo pipefail
dir=$1 max_seeds=$2
shift 2
short=$(dirname "$0")/configs/short_sync.gin

declare -A arms
for arm in base fb miim; do
    files=("$(dirname "$0")/configs/brief_minatar.gin")
    [[ $arm == base ]] || files+=("variants/$arm.gin")
    gimlet tune "${files[@]/#/--gin_files=}" --games=MinAtar/Breakout-v1 --trials=3 --num_seeds=1 \
        --search='cosine_decay.initial=[1.5e-3,3e-3,6e-3]' --base_dir="$dir/tune/$arm" "$@"
    arms[$arm]=$(printf '%s+' "${files[@]}")$dir/tune/$arm/best.gin
done

compare=(gimlet compare --games=minatar --max_seeds="$max_seeds" --base_dir="$dir/compare" "$@")
"${compare[@]}" --configs="${arms[base]},${arms[fb]},${arms[miim]},${arms[base]}+$short"
"${compare[@]}" --configs="${arms[base]}+$short,${arms[base]}+$short+variants/fb.gin"
