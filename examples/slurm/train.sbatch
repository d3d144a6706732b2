#!/bin/bash
# One run, over as many time limits as it takes. The arguments are those of `gimlet train`:
#
#   sbatch examples/slurm/train.sbatch --gin_files=gin_configs/fb.gin --game=Pong
#
#SBATCH --job-name=gimlet-train
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300

# USR1 is the warning before the time limit. TERM is scancel or preemption, where Slurm decides.
trap 'out_of_time=1; kill -TERM "$!"' USR1
trap 'kill -TERM "$!"' TERM

gimlet train "$@" &
run=$!

# A signal ends `wait` early, while the run is still saving.
while kill -0 "$run" 2>/dev/null; do wait "$run"; done
wait "$run"
status=$?

if [[ -n ${out_of_time:-} && $status -eq 143 ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
