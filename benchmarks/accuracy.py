"""Final errors of FixMatch on real images: semilearn's, and semibench's on each of its paths.

The network is small and the runs are short, so that five seeds take minutes on a CPU.
"""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_digits

from contestant import Contestant, finish, prepare_to_fork
from workloads import Workload

NETWORK = {"name": "wrn_28_2", "depth": 10, "width": 1}
WORKLOAD = Workload("image", NETWORK, "wrn", 16, 16, "SGD", 0.03, 1, 0.98, 0, masked=None)
# The side, its precision, and whether it may use CUDA graphs.
PATHS = {
    "cpu": [("peer", "float32", False), ("ours", "float32", False), ("ours", "bfloat16", False)],
    "cuda": [("peer", "float32", False), ("ours", "bfloat16", False), ("ours", "bfloat16", True)],
}


def read_folder(folder: Path) -> dict[str, NDArray[np.integer]]:
    arrays = {}
    for part in ("train", "test"):
        files = sorted(folder.glob(f"{part}/*/*"))
        arrays[f"{part}_images"] = np.stack([np.asarray(Image.open(each)) for each in files])
        arrays[f"{part}_labels"] = np.unique(
            [each.parent.name for each in files], return_inverse=True
        )[1]
    return arrays


def digits() -> dict[str, NDArray[np.integer]]:
    """scikit-learn's, at 32 px. Every fifth is a test image."""
    data = load_digits()
    grey = (data.images * 255 / 16).astype(np.uint8).repeat(4, 1).repeat(4, 2)
    images, is_test = grey[..., None].repeat(3, 3), np.arange(len(grey)) % 5 == 0
    return {
        f"{part}_{name}": values[rows]
        for part, rows in (("train", ~is_test), ("test", is_test))
        for name, values in (("images", images), ("labels", data.target))
    }


def errors(side: str, workloads: list[Workload], device: str, precision: str) -> list[float]:
    """Of runs that train side by side."""
    with ExitStack() as stack:
        runs = [
            stack.enter_context(Contestant(side, each, device, precision, start="fork"))
            for each in workloads
        ]
        for run in runs:
            run.tell(finish)
        found = [run.answer() for run in runs]
    for workload, each in zip(workloads, found, strict=True):
        if workload.cuda_graphs and "cuda_graphs" not in each["fast_paths"]:
            raise SystemExit(f"seed {workload.seed} ended without CUDA graphs")
    return [each["error"] for each in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder_help = "ten classes of 32 px, in train/ and test/; by default scikit-learn's digits"
    parser.add_argument("folder", type=Path, nargs="?", help=folder_help)
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--device", choices=PATHS, default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="how many seeds train at once")
    options = parser.parse_args()
    prepare_to_fork()

    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **read_folder(options.folder) if options.folder else digits())
        workload = replace(WORKLOAD, labels=options.labels, steps=options.steps, images=file.name)
        for side, precision, graphs in PATHS[options.device]:
            found = []
            for first in range(0, options.seeds, options.jobs):
                seeds = range(options.seeds)[first : first + options.jobs]
                runs = [replace(workload, seed=seed, cuda_graphs=graphs) for seed in seeds]
                found += errors(side, runs, options.device, precision)
            label = f"{side}, {precision}" + ", CUDA graphs" * graphs
            mean, spread = statistics.mean(found), statistics.stdev(found)
            print(f"{label}: {mean:.1f} ± {spread:.1f}", np.round(found, 1), flush=True)


if __name__ == "__main__":
    main()
