"""Run the benchmarks with one workload per core, and print a Markdown table for each suite."""

import argparse
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from itertools import batched, groupby
from queue import SimpleQueue

from benchmarks import suites
from benchmarks.measurement import Measurement, Task, format_error, initialize_worker, run_task
from benchmarks.workload import load_workloads


class Worker:
    """A process on `cores`, which is replaced after a failure and for each suite."""

    def __init__(self, cores):
        self.cores, self.suite, self.pool, self.process_id = cores, None, None, None

    def run(self, task, timeout):
        """Return the measurements of `task`, and the seconds that it took in all."""
        start_time = time.perf_counter()
        try:
            if task.suite != self.suite:
                self.stop()
                context = multiprocessing.get_context("spawn")
                self.pool = ProcessPoolExecutor(1, context, initialize_worker, (self.cores,))
                self.suite, self.process_id = task.suite, self.pool.submit(os.getpid).result()
            measurements = self.pool.submit(run_task, task).result(timeout)
        except Exception as error:
            self.stop(is_forced=True)
            is_timeout = isinstance(error, TimeoutError)
            text = f"not finished in {timeout} s" if is_timeout else format_error(error)
            measurements = dict.fromkeys(task.implementation_names, Measurement(error=text))
        return measurements, time.perf_counter() - start_time

    def stop(self, is_forced=False):
        pool, self.pool, self.suite = self.pool, None, None
        if pool and is_forced:
            with suppress(AttributeError, ProcessLookupError, TypeError):  # no process group
                os.killpg(self.process_id, signal.SIGKILL)
            pool.kill_workers()
        elif pool:
            pool.shutdown()
        self.process_id = None


def format_number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_workload(workload, task, measurements, total_seconds):
    """Print a row for each implementation, with its time relative to that of the first."""
    first_cells, baseline_seconds = [workload.name, task.seed_count], None
    cost_cell = f"{total_seconds:.0f}"
    for name, (seconds, metrics, error) in measurements.items():
        time_cells = ["", ""]
        if workload.is_timed and not error:
            baseline_seconds = baseline_seconds or seconds
            time_cells = [format_number(seconds), f"{seconds / baseline_seconds:.1f}"]
        figures = [f"{key} {format_number(value)}" for key, value in (metrics or {}).items()]
        outcome = f"FAILED: {error}" if error else ", ".join(figures)
        print_row(*first_cells, name, *time_cells, outcome, cost_cell)
        first_cells, cost_cell = ["", ""], ""


def run_jobs(jobs, core_sets, timeout):
    """Run each (workload, task) of `jobs` on one of `core_sets`; return the number of failures.

    Results are printed in the order of `jobs`, as soon as all earlier ones are.
    """
    workers, idle_workers, failure_count = list(map(Worker, core_sets)), SimpleQueue(), 0
    for worker in workers:
        idle_workers.put(worker)

    def run_job(job):
        worker = idle_workers.get()
        try:
            return *job, *worker.run(job[1], timeout)
        finally:
            idle_workers.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    try:
        for suite, results in groupby(threads.map(run_job, jobs), lambda result: result[1].suite):
            print(f"\n### {suite}, on {len(core_sets[0])} core(s)\n")
            print("| workload | seeds | implementation | seconds | relative | figures | cost (s) |")
            print("| --- | ---: | --- | ---: | ---: | --- | ---: |")
            for workload, task, measurements, total_seconds in results:
                print_workload(workload, task, measurements, total_seconds)
                failure_count += sum(bool(item.error) for item in measurements.values())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop(is_forced=sys.exception() is not None)
    return failure_count


def iter_jobs(suite, options):
    """Yield a (workload, task) for each workload of `suite` that `options` select."""
    for index, workload in enumerate(load_workloads(suite, options.extra)):
        names = [name for name in workload.implementations if options.implementation in name]
        if options.only in workload.name and names:
            seed_count = (options.seeds or workload.seed_count) if workload.seed_count > 1 else 1
            yield workload, Task(suite, index, names, seed_count)


def parse_options():
    suite_names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", default=suite_names, help=f"any of {', '.join(suite_names)}"
    )
    parser.add_argument("--seeds", type=int, help="for each workload that has several seeds")
    parser.add_argument("--threads", type=int, default=1, help="the least cores per workload")
    parser.add_argument("--jobs", type=int, help="the most workloads that run at once")
    parser.add_argument("--extra", action="store_true", help="add workloads not in the manual")
    parser.add_argument("--only", default="", help="a substring of the workloads' names")
    parser.add_argument(
        "--implementation", default="", help="a substring of the implementations' names"
    )
    parser.add_argument("--timeout", type=int, default=600, help="seconds per workload")
    return parser.parse_args()


def main():
    options, start_time = parse_options(), time.perf_counter()
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = sorted(os.sched_getaffinity(0)) if has_affinity else range(os.cpu_count())
    jobs_by_core_count, failure_count = {}, 0
    if not os.environ.get("EQUICLASS_DATA"):
        print("EQUICLASS_DATA is not set, so the workloads that read it are omitted.")
    for suite in options.suites:
        try:
            for job in iter_jobs(suite, options):
                core_count = min(max(job[0].core_count, options.threads), len(cores))
                jobs_by_core_count.setdefault(core_count, []).append(job)
        except Exception as error:
            print(f"FAILED to load the suite {suite}: {format_error(error)}")
            failure_count += 1
    for core_count, jobs in sorted(jobs_by_core_count.items()):
        core_sets = list(batched(cores, core_count, strict=False))[
            : options.jobs if core_count == 1 else 1
        ]
        failure_count += run_jobs(jobs, core_sets, options.timeout)
    print(f"\n{(time.perf_counter() - start_time) / 60:.1f} minutes, {failure_count} failures")
    sys.exit(bool(failure_count))


main()
