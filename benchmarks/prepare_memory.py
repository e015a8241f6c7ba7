"""Time and peak memory of preparing generated files as large as the largest real ones.

python benchmarks/prepare_memory.py [svhn] [stl10] [amazon_review]   # needs 6 GB of temporary disk
"""

import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import scipy.io

from semibench.study import catalogue

GENERATOR = np.random.default_rng(0)


def counts(name: str) -> dict[str, int]:
    return dict(catalogue.entries("datasets")[name]["expected"])


def svhn(folder: Path) -> None:
    for part, count in counts("svhn").items():
        # Rows of one colour compress quickly, and take the same memory once they are read.
        rows = GENERATOR.integers(0, 256, (count, 3, 32, 1), dtype=np.uint8)
        arrays = {"X": rows.repeat(32, axis=3).T, "y": np.arange(count)[:, None] % 10 + 1}
        scipy.io.savemat(folder / f"{part}_32x32.mat", arrays, do_compression=True)


def stl10(folder: Path) -> None:
    (folder / "class_names.txt").write_text("\n".join("abcdefghij"))
    for part, count in counts("stl10").items():
        stem = part.replace("unlabelled", "unlabeled")
        with (folder / f"{stem}_X.bin").open("wb") as stream:
            for _ in range(count // 1000):
                stream.write(GENERATOR.bytes(1000 * 3 * 96 * 96))
        (np.arange(count) % 10 + 1).astype(np.uint8).tofile(folder / f"{stem}_y.bin")


def amazon_review(folder: Path) -> None:
    body = 'It said ""works as described"", and so it did.\\n' * 9  # as long as a mean review
    for part, count in counts("amazon_review").items():
        with (folder / f"{part}.csv").open("w") as stream:
            stream.writelines(f'"{n % 5 + 1}","{part} {n}","{body}"\n' for n in range(count))


BUILDERS = {each.__name__: each for each in (svhn, stl10, amazon_review)}


def prepare(name: str, folder: Path) -> None:
    from semibench.data.prepare import prepare
    from semibench.study.settings.dataset import DatasetSpec

    dataset = DatasetSpec.parse(catalogue.dataset({"name": name}))
    prepare(dataset, folder, folder / "store", threads=multiprocessing.cpu_count())


def measure(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, __file__, "build", name, folder], check=True)
        began, peak = time.monotonic(), 0
        process = psutil.Popen([sys.executable, __file__, "prepare", name, folder])
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                busy = sum(process.cpu_times()[:4])
            time.sleep(0.02)
        if process.returncode:
            sys.exit(f"{name} failed")
        elapsed = time.monotonic() - began
        print(f"{name}: {peak / 1e9:.2f} GB, {elapsed:.0f} s ({busy:.0f} s of CPU)", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", name, folder]:
            BUILDERS[name](Path(folder))
        case ["prepare", name, folder]:
            prepare(name, Path(folder))
        case names:
            for each in names or BUILDERS:
                measure(each)
