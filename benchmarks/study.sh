#!/usr/bin/env bash
# Do fb and miim help? benchmarks/study.sh control|minatar|stale DIR [flags for compare].
# Every arm gets the same search of its learning rate. Run again, it goes on where it stopped.
set -euo pipefail
setting=$1 dir=$2/$1
shift 2
base=$(dirname "$0")/study/$setting.gin
games=MinAtar/Breakout-v1 tuned_on=MinAtar/Breakout-v1 rates='[3e-3,6e-3,12e-3]'
case $setting in
control) base=tuned/control.gin games=control tuned_on=control rates='[1e-3,2e-3,4e-3]' period=4 ;;
minatar) games=minatar period=32 ;;  # as for control, a sync after each update
stale) period=80 ;;                  # fb.gin's
esac
mkdir -p "$dir"
echo "DQNAgent.target_update_period = $period" > "$dir/short.gin"

declare -A arms=(
    [base]=$base [fb]=$base+variants/fb.gin [miim]=$base+variants/miim.gin
    [short]=$base+$dir/short.gin [short_fb]=$base+$dir/short.gin+variants/fb.gin
)
for arm in "${!arms[@]}"; do
    IFS=+ read -ra files <<< "${arms[$arm]}"
    gimlet tune "${files[@]/#/--gin_files=}" --games=$tuned_on --trials=3 --num_seeds=2 \
        --search="cosine_decay.initial=$rates" --base_dir="$dir/tune/$arm" --workers=1
    arms[$arm]=$arm=${arms[$arm]}+$dir/tune/$arm/best.gin
done

compare=(gimlet compare --games="$games" --base_dir="$dir/compare" "$@")
"${compare[@]}" --configs="${arms[base]},${arms[fb]},${arms[miim]},${arms[short]}"
"${compare[@]}" --configs="${arms[short]},${arms[short_fb]}"
