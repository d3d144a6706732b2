#!/bin/bash
# A sweep on a Ray cluster made of the job's nodes. The arguments are those of `gimlet sweep`:
#
#   sbatch examples/slurm/sweep.sbatch --configs=gin_configs/base.gin,gin_configs/fb.gin \
#       --games=Pong,Boxing --seeds=0-4 --base_dir=runs/fb
#
#SBATCH --job-name=gimlet-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=128G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@300

# Whoever reaches a Ray without a token can run code as you.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port  # this script runs on the first node

# Left alone, Ray counts the whole machine and not the job's share. 2 GiB stay for Ray itself.
cpus=${SLURM_CPUS_PER_TASK:-${SLURM_CPUS_ON_NODE:-1}}
megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus))}  # 0 is the whole node
share=(--cores="$cpus" --gpus="${SLURM_GPUS_ON_NODE:-0}")
if ((megabytes > 2048)); then
  share+=(--memory=$(((megabytes - 2048) * 1024 * 1024)))
elif ((megabytes)); then
  echo "Ray itself needs 2 GiB. Ask for more memory than $megabytes MB a node." >&2
  exit 2
fi
steps=()
trap 'kill -TERM "${steps[@]}" 2>/dev/null' EXIT

# Unlike `ray start`, this asks no cloud service where it is.
start_node() {
  srun --nodes=1 --ntasks=1 --cpus-per-task="$cpus" --nodelist="$1" \
    python -m runners.experiments.node "${share[@]}" "${@:2}" &
  steps+=($!)
}

await_nodes() {
  timeout 300 python - "$address" "$1" <<'PYTHON' || { echo "Ray did not start." >&2; exit 1; }
import sys, time
import ray

while not ray.is_initialized():
    try:
        ray.init(sys.argv[1])
    except ConnectionError:
        time.sleep(2)
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(2)
PYTHON
}

start_node "${nodes[0]}" --port="$port"
await_nodes 1
for node in "${nodes[@]:1}"; do start_node "$node" --join="$address"; done
await_nodes "${#nodes[@]}"

# USR1 is the warning before the time limit. TERM is scancel or preemption, where Slurm decides.
trap 'out_of_time=1; kill -TERM "$!"' USR1
trap 'kill -TERM "$!"' TERM

gimlet sweep --ray_address="$address" "$@" &
run=$!

# A signal ends `wait` early, while the cells are still saving.
while kill -0 "$run" 2>/dev/null; do wait "$run"; done
wait "$run"
status=$?

if [[ -n ${out_of_time:-} && $status -eq 143 ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
