import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import LocalCluster, default_client
from threadpoolctl import threadpool_info, threadpool_limits

from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.runtime import dask_cluster as connecting
from graphsep_spark.runtime import progress
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.runtime.dask_cluster import _call_task
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Workers
from tests.dask_cluster import start_dask_cluster


@pytest.fixture(scope="module")
def cluster():
    with start_dask_cluster() as running_cluster:
        yield running_cluster


@pytest.fixture(params=[1, 3, pytest.param("cluster", marks=pytest.mark.cluster)])
def workers(request):
    address = request.getfixturevalue("cluster").address if request.param == "cluster" else None
    with open_workers(address, 1 if address else request.param) as opened_workers:
        assert opened_workers.is_remote == (address is not None)
        yield opened_workers


def test_map_preserves_order_and_passes_broadcast_values(workers):
    table = workers.broadcast_value(np.arange(30) ** 2)
    results = workers.map(lambda i, squares, extra: squares[i] + extra, range(30), table, 1)
    assert results == [i * i + 1 for i in range(30)]
    assert workers.map(abs, []) == []


def test_items_resembling_dask_graphs_are_passed_unchanged(workers):
    items = [(abs, -1), "task-000000001", [1, (2, 3)], {"a": {1}}, namedtuple("Pair", "a b")(1, 2)]
    assert workers.map(repr, items) == [repr(item) for item in items]
    assert workers.map(lambda _, value: repr(value), [0], workers.broadcast_value((abs, 1))) == [
        repr((abs, 1))
    ]


@pytest.mark.parametrize("label", [None, "labelled"])
def test_task_exception_is_propagated_unwrapped(workers, label):
    def fail_on_three(item):
        if item == 3:
            raise InputError("three is wrong")

    with pytest.raises(InputError) as caught:
        workers.map(fail_on_three, range(6), label=label)
    assert type(caught.value) is InputError
    assert str(caught.value) == "three is wrong"


def test_handles_are_valid_task_arguments(workers):
    handles = workers.submit_tasks(np.full, [(2, 1.0), (2, 5.0)])
    summed = workers.submit_tasks(lambda a, scale, b: a * scale + b, [(handles[0], 10, handles[1])])
    assert workers.gather_values(summed)[0].tolist() == [15, 15]


def test_labeled_map_logs_progress(workers, caplog, monkeypatch):
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", -1)
    with caplog.at_level(logging.INFO, progress.log.name):
        workers.map(abs, range(4))
        assert not caplog.messages
        workers.map(abs, range(4), label="folds")
    assert caplog.messages[-1] == "folds: 4 of 4"


THREAD_LIMIT_SCRIPT = """
import sys
import scipy.linalg, sklearn.cluster
from threadpoolctl import threadpool_info, threadpool_limits
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.runtime.connection import open_workers

def most_threads(_):
    return max(pool["num_threads"] for pool in threadpool_info())

with open_workers(sys.argv[1] or None, int(sys.argv[2])) as workers, threadpool_limits(2):
    before = threadpool_info()
    for _ in range(2):  # the first map may load libraries, which hides a limit that failed
        assert workers.map(most_threads, range(4)) == [1] * 4
        assert Workers(3).map(most_threads, range(9)) == [1] * 9
    assert threadpool_info()[: len(before)] == before
"""


def test_tasks_use_one_native_thread_and_caller_limit_is_restored(workers):
    """Runs in a subprocess, because thread limits are process-wide."""
    address = workers.client.scheduler.address if workers.is_remote else ""
    command = [sys.executable, "-c", THREAD_LIMIT_SCRIPT, address, str(workers.slot_count)]
    assert subprocess.run(command).returncode == 0


def test_thread_limit_can_be_released_by_another_thread():
    with ThreadPoolExecutor(1) as pool:
        other_thread_stack = ExitStack()
        pool.submit(other_thread_stack.enter_context, use_single_thread()).result()
        with use_single_thread():
            pool.submit(other_thread_stack.close).result()
        with threadpool_limits(2, "blas"):
            assert {
                info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"
            } == {2}


def test_first_failure_is_raised_and_cancels_pending_tasks():
    second_failed, started = threading.Event(), []

    def raise_error(item):
        started.append(item)
        if item == 0:
            second_failed.wait(60)
        second_failed.set()
        raise IndexError(item)

    with pytest.raises(IndexError, match="0"):
        Workers(2).map(raise_error, range(50))
    assert sorted(started) == [0, 1]


def test_local_tasks_run_concurrently_and_can_nest():
    workers, barrier = Workers(2), threading.Barrier(2, timeout=60)

    def run_nested_map(item):
        barrier.wait()
        return sum(workers.map(abs, [item, -item]))

    assert workers.map(run_nested_map, [1, 2]) == [2, 4]


@pytest.mark.cluster
def test_created_client_is_not_default_and_is_closed(cluster):
    with open_workers(cluster.address, 1) as workers:
        assert workers.slot_count == 2
        pids = workers.gather_values(workers.submit_tasks(os.getpid, [()] * 4))
        assert set(pids) <= {process.pid for process in cluster.workers}
        with pytest.raises(ValueError, match="No clients"):
            default_client()
    assert workers.client.status == "closed"


@pytest.mark.cluster
def test_caller_client_stays_open(cluster):
    with open_workers(cluster.client, 1) as workers:
        assert workers.map(abs, [-2]) == [2]
    assert cluster.client.submit(abs, -3).result() == 3


def test_unreachable_scheduler_raises_setup_error(monkeypatch):
    monkeypatch.setattr(connecting, "CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as bound_socket:  # reserves the port without listening
        bound_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{bound_socket.getsockname()[1]}"
        with (
            pytest.raises(SetupError, match="Cannot connect to the Dask scheduler"),
            open_workers(address, 1),
        ):
            pass


@pytest.mark.cluster
def test_idle_worker_does_not_steal_pinned_tasks(cluster):
    def get_pid_slowly():
        time.sleep(0.3)
        return os.getpid()

    with open_workers(cluster.address, 1) as workers:
        pids = workers.gather_values(workers.submit_tasks(get_pid_slowly, [()] * 8, [0] * 8))
    assert len(set(pids)) == 1


def test_dask_argument_must_be_address_or_client():
    with pytest.raises(InputError, match="address or a Client"), open_workers(3.5, 1):
        pass


@pytest.mark.cluster
def test_scheduler_without_workers_raises_setup_error(monkeypatch):
    monkeypatch.setattr(connecting, "WORKER_TIMEOUT_SECONDS", 0.3)
    with start_dask_cluster(worker_count=0) as empty_cluster:
        with (
            pytest.raises(SetupError, match="has no workers"),
            open_workers(empty_cluster.address, 1),
        ):
            pass
        empty_cluster.client.close()
        with pytest.raises(SetupError, match="is closed"), open_workers(empty_cluster.client, 1):
            pass


def test_aligning_a_repeated_argument_preserves_identity():
    unaligned = np.frombuffer(bytes(33), np.float32, offset=1)
    assert _call_task(lambda a, b: a is b and a.flags.aligned, {}, unaligned, unaligned)


@pytest.mark.cluster
def test_adaptive_cluster_scales_from_zero_workers():
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, protocol="tcp", **options) as adaptive:
        adaptive.adapt(minimum=0, maximum=2, interval="20ms", wait_count=1)
        with open_workers(adaptive.scheduler_address, 1) as workers:
            handles = workers.submit_tasks(np.full, [(2, 1.0), (2, 5.0)])
            time.sleep(0.3)  # simulates a Spark stage, during which the cluster may scale down
            assert workers.gather_values(workers.submit_tasks(np.add, [handles]))[0].tolist() == [
                6,
                6,
            ]
