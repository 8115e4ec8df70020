"""Time a call and checksum its result, identically in every environment."""

import os
import resource
import time

import numpy as np
from scipy import sparse

CORE_COUNT = len(os.sched_getaffinity(0))
MIN_TOTAL_SECONDS = 3  # repeat a call only until it has been timed for this long


def time_call(call, warm_up=None, max_repeats=5):
    """Return the result of `call`, and the cost of its fastest run.

    `warm_up` runs first, untimed, to load libraries and kernels. The cost is `wall` and `cpu`
    seconds, and the process's `peak` bytes.
    """
    if warm_up:
        warm_up()
    costs = []
    while len(costs) < max_repeats and sum(wall for wall, _ in costs) < MIN_TOTAL_SECONDS:
        result = None  # two results must not add up in the peak
        start_wall, start_cpu = time.perf_counter(), time.process_time()
        result = call()
        costs.append((time.perf_counter() - start_wall, time.process_time() - start_cpu))
    wall, cpu = min(costs)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return result, {"wall": wall, "cpu": cpu, "peak": peak}


def compute_checksum(counts):
    """Hash an integer matrix, dense or sparse, by a random bilinear form modulo 2^64."""
    rng = np.random.default_rng(0)
    left, right = (rng.integers(1, 2**62, size) for size in counts.shape)
    counts = counts.astype(np.int64) if sparse.issparse(counts) else np.asarray(counts, np.int64)
    return int((left * (counts @ right)).sum())
