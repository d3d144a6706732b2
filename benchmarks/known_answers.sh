#!/usr/bin/env bash
# Four of Revisiting Rainbow's questions: benchmarks/known_answers.sh DIR [flags for compare].
set -euo pipefail
dir=$1
shift
for question in cartpole:squared_error mountaincar:three_steps acrobot:c51 cartpole:double; do
    base=revisiting_rainbow/${question%:*}.gin change=${question#*:}
    time gimlet compare --configs="DQN=$base,$change=$base+revisiting_rainbow/$change.gin" \
        --base_dir="$dir/${question%:*}" "$@"
done
