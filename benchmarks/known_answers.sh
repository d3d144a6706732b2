#!/usr/bin/env bash
# Four of Revisiting Rainbow's questions: benchmarks/known_answers.sh DIR [flags for compare].
set -euo pipefail
dir=$1
shift
for question in cartpole_squared_error mountaincar_three_steps acrobot_c51 cartpole_double; do
    game=${question%%_*} change=${question#*_}
    time gimlet compare --base_dir="$dir/$game" "$@" \
        --configs="DQN=revisiting_rainbow/$game.gin,$change=revisiting_rainbow/$question.gin"
done
