"""Measurement of one workload, in a worker process that is pinned to its cores."""

import multiprocessing
import os
import sys
import threading
import time
import traceback
import warnings
from itertools import batched
from math import ceil
from statistics import mean
from typing import NamedTuple

from benchmarks.workload import load_workloads

THREAD_VARIABLE_PREFIXES = ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")
MAX_BLOCK_COUNT = 10
"""Implementations alternate in blocks of seeds, so that a drift in speed affects all alike."""
SEEDS_PER_TRIMMED_RUN = 50
"""The mean time of every implementation omits its slowest run per this many seeds."""
MAX_REPEATED_SECONDS = 5.0
"""A first run that takes longer is kept, since loading code is a small share of it."""

_loaded_implementations = set()


class Task(NamedTuple):
    """A workload, by its index in its suite, with the implementations and seeds to run."""

    suite: str
    workload_index: int
    implementation_names: list[str]
    seed_count: int


class Measurement(NamedTuple):
    """The means of one implementation over the seeds, or the `error` that stopped it."""

    seconds: float | None = None
    metrics: dict[str, float] | None = None
    error: str | None = None


def exit_with_parent():
    multiprocessing.parent_process().join()
    os._exit(1)


def initialize_worker(cores):
    """Restrict this process and its children to `cores`, before NumPy is imported."""
    threading.Thread(target=exit_with_parent, daemon=True).start()
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)  # a timeout ends the worker's children too
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    os.environ.update({f"{name}_NUM_THREADS": str(len(cores)) for name in THREAD_VARIABLE_PREFIXES})
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # some peers print
    warnings.simplefilter("ignore")


def format_error(error):
    return f"{type(error).__name__}: {error}".splitlines()[0][:120]


def measure_case(workload, name, case):
    """Return the seconds and the metrics of the implementation `name` on `case`."""
    implementation = workload.implementations[name]
    prepared = implementation.prepare(case)
    start_time = time.perf_counter()
    result = implementation.run(prepared)
    seconds = time.perf_counter() - start_time
    metrics = workload.compute_metrics(case, implementation.parse_result(case, result))
    return seconds, {key: float(value) for key, value in metrics.items()}


def summarize_runs(runs):
    """Return the means of `runs`, in each of which an undefined ratio is absent."""
    seconds, records = zip(*runs)
    keys = dict.fromkeys(key for record in records for key in record)
    # Code that is loaded late would dominate the mean of a fast workload.
    trimmed_seconds = sorted(seconds)[: len(seconds) - len(seconds) // SEEDS_PER_TRIMMED_RUN]
    metrics = {key: mean(record[key] for record in records if key in record) for key in keys}
    return Measurement(mean(trimmed_seconds), metrics)


def measure_workload(workload, names, seed_count):
    """Return a `Measurement` for each implementation in `names`.

    In a timed workload, the first block of seeds is the warm-up, and is measured again at the end.
    """
    runs, failures = {name: {} for name in names}, {}

    def measure_block(seeds, block_names):
        cases = [workload.build_case(seed) for seed in seeds]
        for name in block_names:
            try:
                if name not in failures:
                    for seed, case in zip(seeds, cases):
                        runs[name][seed] = measure_case(workload, name, case)
            except Exception as error:
                traceback.print_exc()
                failures[name] = Measurement(error=format_error(error))

    def needs_warm_up(name):
        is_loaded = name in _loaded_implementations
        _loaded_implementations.add(name)
        return name not in failures and (not is_loaded or runs[name][0][0] < MAX_REPEATED_SECONDS)

    block_size = ceil(seed_count / MAX_BLOCK_COUNT) if workload.is_timed else 1
    blocks = list(batched(range(seed_count), block_size, strict=False))
    for index, seeds in enumerate(blocks):
        measure_block(seeds, names[::-1] if index % 2 else names)
    if workload.is_timed and (repeated_names := list(filter(needs_warm_up, names))):
        measure_block(blocks[0], repeated_names)
    return {name: failures.get(name) or summarize_runs(runs[name].values()) for name in names}


def run_task(task):
    workload = load_workloads(task.suite)[task.workload_index]
    return measure_workload(workload, task.implementation_names, task.seed_count)
