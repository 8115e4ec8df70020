"""Run directories on an S3 server."""

import io
import json
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count as counter

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("s3fs")

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.errors import InputError, StorageError
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.results import lock
from graphsep_spark.results.run_context import open_run
from graphsep_spark.storage import read_cache
from graphsep_spark.storage.files import read_json, write_atomically
from graphsep_spark.storage.store import DirectoryStore
from tests.full_results import count
from tests.networks import generate_communities, read_embedding_vectors, write_rows
from tests.s3_server import start_s3_server

PATH, STAR = [(1, 2), (2, 3)], [(1, 2), (1, 3), (1, 4)]


@pytest.fixture(scope="module")
def s3():
    with start_s3_server() as server:
        yield server


@pytest.fixture
def out(s3):
    s3.should_reject = s3.should_lose_response = None
    s3.requests.clear()
    return s3.make_unique_url()


@pytest.fixture
def distinct_machine_ids(monkeypatch):
    """Give each call a new machine id, so that no run can check a lease holder's PID."""
    monkeypatch.setattr(lock, "_get_machine_id", lambda numbers=counter(): str(next(numbers)))  # noqa: B008
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.5)


def get_sorted_degrees(orbits):
    return sorted(orbits["o0"])


def test_s3_run_matches_local_run_within_request_budget(s3, out, tmp_path, capsys):
    network, groups = generate_communities(100, 4)
    files = {"edges": network.edges, "labels": groups.items()}
    edges, labels = (write_rows(tmp_path / name, rows) for name, rows in files.items())
    s3.fs.put([edges, labels], [f"{out}-edges", f"{out}-labels"])
    command = ["run", f"{out}-edges", "--labels", f"{out}-labels", "--out", out]
    command += ["--representation=gpmi3", "--dim=8", "--trees=5", "--folds=3"]
    main(command)
    assert len(s3.requests) <= 334
    local = gs.run(edges, labels, tmp_path / "run", representation="gpmi3", dim=8, trees=5, folds=3)
    remote = gs.open_result(out)
    assert remote.tables == local.tables
    assert all(remote.table(name).equals(local.table(name)) for name in ("orbits", "folds"))
    assert np.array_equal(read_embedding_vectors(out), read_embedding_vectors(tmp_path / "run"))
    assert not s3.fs.glob(f"{out}/.graphsep/outgoing*")

    s3.requests.clear()
    main(command)
    assert "unchanged" in capsys.readouterr().err
    assert {method for method, _ in s3.requests} == {"GET", "HEAD"}
    s3.fs.pipe_file(f"{out}-labels", "".join(f"{n}\t{n % 2}\n" for n in network).encode())
    main(command)
    assert "factors-gpmi3-8" in gs.open_result(out).summary["reused"]
    assert set(gs.open_result(out)["labels"]["label"]) == {"0", "1"}


def test_commit_is_atomic_for_failure_at_any_write(s3, out, monkeypatch):
    monkeypatch.setattr(lock, "_wait_for_expiry", lambda *_: True)  # simulates a dead holder
    observed_degrees = []
    for allowed_writes in counter():
        s3.should_reject, remaining_writes = None, [allowed_writes]
        assert get_sorted_degrees(count(PATH, out, partitions=2)["orbits"]) == [1, 1, 2]
        assert get_sorted_degrees(pd.read_parquet(f"{out}/orbits.parquet")) == [1, 1, 2]
        assert not s3.fs.glob(f"{out}/.graphsep/outgoing*")

        def should_reject(method, path, remaining_writes=remaining_writes):
            remaining_writes[0] -= method not in ("GET", "HEAD") and "/stages/" not in path
            return remaining_writes[0] < 0

        s3.should_reject = should_reject
        with suppress(OSError):
            count(STAR, out, partitions=1)
        s3.should_reject = None
        result = gs.open_result(out)
        observed_degrees.append(get_sorted_degrees(result["orbits"]))
        assert len(observed_degrees[-1]) == result.summary["graph"]["nodes"]
        if public_summary := read_json(f"{out}/summary.json"):  # signals a complete result
            assert len(pd.read_parquet(f"{out}/orbits.parquet")) == public_summary["graph"]["nodes"]
        if remaining_writes[0] >= 0:
            break
    old_result_count = observed_degrees.count([1, 1, 2])
    assert observed_degrees[old_result_count:] == [[1, 1, 1, 3]] * (
        len(observed_degrees) - old_result_count
    )
    assert 0 < old_result_count < len(observed_degrees) - 3


def test_orphan_part_is_ignored_and_removed_by_next_run(s3, out, tmp_path):
    command = ["count", write_rows(tmp_path / "edges", STAR), "--out", out, "--partitions=1"]
    main(command)
    s3.fs.cp_file(s3.fs.find(f"{out}/orbits.parquet")[0], f"{out}/orbits.parquet/part-9.parquet")
    assert get_sorted_degrees(gs.open_result(out)["orbits"]) == [1, 1, 1, 3]
    main(command)
    assert get_sorted_degrees(pd.read_parquet(f"{out}/orbits.parquet")) == [1, 1, 1, 3]


def test_corrupt_stage_archive_is_recomputed(s3, out, tmp_path):
    edges, scratch_directory = write_rows(tmp_path / "edges", STAR), tmp_path / "scratch"
    scratch_directory.mkdir()
    count(edges, out, partitions=1)
    graph, orbits = s3.fs.find(f"{out}/.graphsep/stages")
    with zipfile.ZipFile(content := io.BytesIO(), "w") as zip_file:
        zip_file.writestr("../../../outside", "")
    s3.fs.pipe({graph: content.getvalue(), orbits: s3.fs.cat_file(orbits)[:-30]})
    result = count(edges, out, partitions=1, scratch=scratch_directory)
    assert (result.summary["reused"], get_sorted_degrees(result["orbits"])) == ([], [1, 1, 1, 3])
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["edges", "scratch"]


def test_completed_stage_array_is_downloaded_once_until_rewritten(s3, out, monkeypatch):
    store, array = DirectoryStore(out, cache_token="run"), np.arange(100_000)
    store.put("values", array)
    s3.requests.clear()
    for _ in range(3):
        assert np.array_equal(store.get("values"), array)
        assert not store.has_array("later")
    assert len(s3.requests) == 2
    for name in ("values", "later"):
        store.put(name, -array)
    assert store.has_array("later")
    monkeypatch.setattr(read_cache, "MAX_FREE_SPACE_FRACTION", 0)  # every download evicts the rest
    s3.requests.clear()
    for name in ("values", "later", "values"):
        assert np.array_equal(store.get(name), -array)
    assert len(s3.requests) == 3


def test_failed_write_creates_no_object(s3, out):
    with suppress(ZeroDivisionError), write_atomically(f"{out}/half") as file:
        file.write(b"half")
        raise ZeroDivisionError
    assert not s3.requests


def test_only_one_concurrent_run_acquires_the_lease(s3, out, monkeypatch):
    start_barrier, end_barrier = threading.Barrier(4, timeout=60), threading.Barrier(4)
    create = lock.create_exclusively

    def create_concurrently(*arguments):
        start_barrier.wait()
        create(*arguments)

    def try_lock(_):
        with suppress(StorageError), lock.lock_directory(out, out):
            end_barrier.wait(60)
            return True
        end_barrier.wait(60)
        return False

    monkeypatch.setattr(lock, "create_exclusively", create_concurrently)
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(try_lock, range(4))) == 1
    assert not s3.fs.find(out)


def test_renewed_remote_lease_blocks_run(out, distinct_machine_ids):
    with (
        lock.lock_directory(f"{out}/.graphsep", out),
        pytest.raises(StorageError, match="Another run"),
    ):
        count(PATH, out)


def test_unrenewed_lease_expires(s3, out, distinct_machine_ids):
    lease = {"holder": "x", "until": time.time() + 1e9, "machine": "", "process": 1}
    s3.fs.pipe_file(f"{out}/.graphsep/leases/7.json", json.dumps(lease).encode())
    assert get_sorted_degrees(count(PATH, out, partitions=1)["orbits"]) == [1, 1, 2]


def test_run_with_lost_lease_publishes_nothing(out, monkeypatch):
    monkeypatch.setattr(lock, "_wait_for_expiry", lambda *_: True)
    with (
        pytest.raises(StorageError, match="Another run"),
        open_run(CountArguments(None, out, overwrite=True)),
    ):
        count(STAR, out, partitions=1)
    assert get_sorted_degrees(gs.open_result(out)["orbits"]) == [1, 1, 1, 3]


def test_retried_lease_write_still_acquires_the_lease(s3, out):
    s3.should_lose_response = lambda *request: (
        request[0] == "PUT" and "/leases/" in request[1] and s3.requests.count(request) == 1
    )
    assert get_sorted_degrees(count(PATH, out, partitions=1)["orbits"]) == [1, 1, 2]
    assert sum(method == "PUT" and "/leases/" in path for method, path in s3.requests) >= 2


def test_refused_delete_is_an_error_and_the_next_run_completes(s3, out):
    count(STAR, out, partitions=3)
    bucket = s3.bucket.removeprefix("s3://")
    statement = {"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject"}
    statement["Resource"] = f"arn:aws:s3:::{out.removeprefix('s3://')}/orbits.parquet/*"
    s3.fs.call_s3("put_bucket_policy", Bucket=bucket, Policy=json.dumps({"Statement": [statement]}))
    with pytest.raises(OSError, match=r"Cannot delete .*orbits\.parquet.*AccessDenied"):
        count(PATH, out, partitions=1)
    assert read_json(f"{out}/summary.json") is None
    s3.fs.call_s3("delete_bucket_policy", Bucket=bucket)
    count(PATH, out, partitions=1)
    assert get_sorted_degrees(pd.read_parquet(f"{out}/orbits.parquet")) == [1, 1, 2]


def test_missing_bucket_is_reported_and_not_created(s3, out, tmp_path, capsys):
    edges, missing_bucket = write_rows(tmp_path / "edges", STAR), f"{s3.bucket}-typo"
    for source, target in ((edges, f"{missing_bucket}/run"), (f"{missing_bucket}/edges", out)):
        with pytest.raises(SystemExit, match="2"):
            main(["count", source, "--out", target])
        assert f"{missing_bucket} does not exist" in capsys.readouterr().err
    assert {method for method, _ in s3.requests} == {"HEAD"}


def test_invalid_input_creates_no_directory(s3, out):
    with pytest.raises(InputError, match="no edges"):
        count([(1, 1)], out)
    assert not s3.fs.find(out)
