"""Times fits on 2 GB of lazily generated rows, on two workers that may hold 400 MB each.

Run it with ``python -m benchmarks.larger_than_memory``.
"""

import os
import time
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from scipy.special import expit

from statrs_py import distributed
from statrs_py.linear_model import LogisticRegression
from statrs_py.naive_bayes import GaussianNB

N_ROWS, N_COLUMNS, BLOCK_ROWS = 12_500_000, 20, 100_000
TRUE_COEF = np.linspace(-1, 1, N_COLUMNS)


def peak_megabytes() -> float:
    """This process's peak resident memory, on Linux."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def main() -> None:
    rng = da.random.default_rng(0)
    X = rng.random((N_ROWS, N_COLUMNS), chunks=(BLOCK_ROWS, N_COLUMNS))
    chances = X.map_blocks(lambda rows: expit(rows @ TRUE_COEF), drop_axis=1, dtype=float)
    y = rng.random(N_ROWS, chunks=BLOCK_ROWS) < chances
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit="400MB",
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster) as client,
    ):
        client.run(exec, "import statrs_py.distributed", {})
        first_processes = client.run(os.getpid)
        print(f"X: {X.nbytes / 1e9:.1f} GB in {X.npartitions} blocks")
        print(f"idle: client {peak_megabytes():.0f} MB, workers {client.run(peak_megabytes)}")
        for model in (GaussianNB(), LogisticRegression()):
            start = time.perf_counter()
            distributed.fit(model, X, y)
            seconds = time.perf_counter() - start
            worker_peak = max(client.run(peak_megabytes).values())
            print(
                f"{model}: {seconds:.1f} s, peak memory so far {worker_peak:.0f} MB on a worker "
                f"and {peak_megabytes():.0f} MB on the client",
                flush=True,
            )
        error = np.abs(model.coef_ - TRUE_COEF).max()
        print(
            f"{model.n_iter_[0]} iterations; the coefficients are within {error:.2g} of the truth"
        )
        if client.run(os.getpid) != first_processes:
            print("A worker was restarted, so its peak is missing from these figures.")


if __name__ == "__main__":
    main()
