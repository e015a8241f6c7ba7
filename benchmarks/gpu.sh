#!/usr/bin/env bash
# Usage: gpu.sh [FOLDER [OPTIONS OF gpu.py]]
# The CUDA tests and the errors of short runs side by side, and then the timings beside semilearn.
# Logs and figures go to FOLDER. It ends within six minutes, and a part that fails does not stop the
# others. Needs no network, once `make peer` has run here or the .gpu-kit folder of `make gpu-kit`
# has come with the checkout. IMAGES may name a folder for accuracy.py.
set -o pipefail
root=$(realpath "$(dirname "$0")/..")
out=$(realpath -m "${1:-$root/logs/gpu}")
images=${IMAGES:+$(realpath "$IMAGES")}
mkdir -p "$out" && cd "$root" || exit
export PYTHONPATH="$root/ssl${PYTHONPATH:+:$PYTHONPATH}:$root/.gpu-kit"
export HF_HUB_OFFLINE=1 PYTHONUNBUFFERED=1
python=${PYTHON:-python}
failed=()

part() {
  local name=$1 seconds=$2
  shift 2
  timeout --kill-after=5 "$seconds" "$python" "$@" >"$out/$name.log" 2>&1
}

report() {
  [ "$2" = 0 ] || failed+=("$1")
  echo "== $1: exit status $2, at $SECONDS s"
  tail -n "$3" "$out/$1.log"
}

# Without a GPU the tests would be skipped, and pass.
"$python" -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)' ||
  exit

part errors 130 benchmarks/accuracy.py ${images:+"$images"} --device cuda --jobs 5 &
errors=$!
part tests 130 -m pytest -q --numprocesses=8 --tb=short --durations=5 tests/training/test_gpu.py
report tests $? 15
wait $errors
report errors $? 10
part timings $((350 - SECONDS)) benchmarks/gpu.py --json "$out/timings.json" "${@:2}"
report timings $? 60

[ ${#failed[@]} = 0 ] || { echo "failed: ${failed[*]}; the logs are in $out" && exit 1; }
