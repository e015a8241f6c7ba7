#!/usr/bin/env bash
# The CUDA tests, then the timings beside semilearn. Needs no network, once `make peer` has run here
# or the .gpu-kit folder of `make gpu-kit` has come with the checkout.
# Each part is cut off at its share of ten minutes, and one that fails does not stop the next.
cd "$(dirname "$0")/.." || exit
export PYTHONPATH="$PWD/ssl:$PWD/.gpu-kit${PYTHONPATH:+:$PYTHONPATH}" HF_HUB_OFFLINE=1
python=${PYTHON:-python}
status=0
timeout 120 "$python" -m pytest -q --numprocesses=6 -k on_a_gpu \
  tests/test_{training,compare,sampling}.py || status=1
timeout 470 "$python" benchmarks/run.py --device cuda --rounds 1 --steps 20 "$@" || status=1
exit $status
