"""Catalog tables as input and output, and Dask workers hosted on Spark executors."""

import asyncio
import os
import shutil
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import psutil
import pytest
from cryptography import x509
from distributed import Security
from distributed.comm import connect
from distributed.core import rpc

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.embedding.provenance import read_seen_labels
from graphsep_spark.errors import InputError, SetupError
from graphsep_spark.results.catalog_tables import CatalogTables
from graphsep_spark.runtime import dask_on_spark
from graphsep_spark.runtime.limits import Limits
from graphsep_spark.runtime.spark import SparkEngine
from graphsep_spark.runtime.spark_parts import MaterializedFrame
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.storage.store import DirectoryStore
from tests.full_results import count
from tests.networks import generate_communities, to_orbit_array
from tests.optional import needs_gudhi

pytestmark = pytest.mark.spark
STAR = [(1, 2), (1, 3), (1, 4)]


@needs_gudhi
def test_catalog_table_input_and_output(spark, tmp_path):
    spark.createDataFrame(STAR, "src long, dst long").write.saveAsTable("night_edges")
    command = ["count", "default.night_edges", "--out", str(tmp_path), "--partitions=1"]
    main([*command, "--table-prefix=default.night"])
    actual = spark.table("night_orbits").toPandas()
    assert np.array_equal(to_orbit_array(actual), to_orbit_array(gs.count_orbits(STAR)))

    tables = CatalogTables.from_prefix(spark, "default.night")
    files = spark.table("night_orbits").inputFiles()
    tables.sync_tables(gs.open_result(tmp_path))
    assert spark.table("night_orbits").inputFiles() == files
    tables.sync_tables(gs.topology([(7, 8)], tmp_path, overwrite=True))
    names = {table.name for table in spark.catalog.listTables() if table.name.startswith("night")}
    assert names == {"night_edges", "night_betti"}


def test_user_table_is_not_overwritten(spark, tmp_path):
    spark.range(3).write.saveAsTable("mine_orbits")
    with pytest.raises(InputError, match="mine_orbits was not created by graphsep"):
        CatalogTables.from_prefix(spark, "default.mine").sync_tables(
            count(STAR, tmp_path, overwrite=True)
        )
    assert spark.table("mine_orbits").columns == ["id"]


@pytest.mark.parametrize(
    ("prefix", "message"),
    [("absent.x", "does not exist"), ("x", "SCHEMA.NAME"), ("default.x'; --", "SCHEMA.NAME")],
)
def test_invalid_table_prefix_raises_before_computing(spark, tmp_path, prefix, message):
    with pytest.raises(InputError, match=message):
        count(STAR, tmp_path / "out", table_prefix=prefix)
    assert not (tmp_path / "out").exists()


def test_embedding_table_records_selection_labels(spark, tmp_path):
    network, groups = generate_communities(10)
    result = gs.run(
        network, groups, tmp_path, candidates=["gpmi0", "gpmi1"], dim=3, folds=2, trees=2
    )
    result.summary["commands"]["run"]["files"] = ["embedding.parquet", "predictions.parquet"]
    CatalogTables.from_prefix(spark, "default.chosen").sync_tables(result)
    assert sorted(read_seen_labels(spark.table("chosen_embedding")).table["node"].to_pylist()) == [
        *groups
    ]


def test_orphaned_part_file_is_ignored(spark, tmp_path):
    numbers = spark.range(0, 10, 1, 2)
    parts = MaterializedFrame.from_frame(numbers, DirectoryStore(str(tmp_path)))
    shutil.copy(next(tmp_path.glob("*.npy")), tmp_path / "again.npy")
    assert parts.read_all_parts()["id"].to_pylist() == list(range(10))


def test_dask_on_spark_is_refused_without_a_reachable_driver(spark):
    class ServerlessEngine(SparkEngine):
        driver_host = ""  # serverless hides spark.driver.host

    limits = Limits.from_settings(RuntimeSettings())
    with (
        pytest.raises(SetupError, match="must run on Spark's driver"),
        dask_on_spark.open_hosted_client(ServerlessEngine(spark), limits),
    ):
        pass


async def request_identity(address, security):
    async with rpc(
        address, connection_args=security.get_connection_args("client"), timeout=0.3
    ) as connection:
        return await connection.identity()


@pytest.mark.cluster
def test_dask_on_spark_requires_tls_key_and_survives_worker_failure(spark, monkeypatch):
    monkeypatch.setattr(dask_on_spark, "LAUNCH_INTERVAL_SECONDS", 2)
    engine, foreign_security = SparkEngine(spark), Security.temporary()
    with dask_on_spark.open_hosted_client(
        engine, Limits.from_settings(RuntimeSettings())
    ) as client:
        ((address, thread_count),) = client.nthreads().items()
        assert thread_count == 2
        assert engine.map(abs, [-1, -2]) == [1, 2]  # the worker occupies no Spark slot
        certificate = x509.load_pem_x509_certificate(client.security.tls_ca_file.encode())
        assert certificate.not_valid_before_utc < datetime.now(UTC) - timedelta(hours=1)
        foreign_security.tls_ca_file = client.security.tls_ca_file  # same CA, different key
        for server in (client.scheduler.address, address):
            with pytest.raises(OSError):
                asyncio.run(request_identity(server, foreign_security))
            with pytest.raises(OSError):
                asyncio.run(connect(server.replace("tls://", "tcp://"), timeout=0.3))
        first_worker = psutil.Process(client.submit(os.getpid, pure=False).result())
        first_worker.kill()
        second_worker = psutil.Process(client.submit(os.getpid, pure=False).result(timeout=120))
        assert second_worker.pid != first_worker.pid
        sockets = [*second_worker.net_connections(), *psutil.Process().net_connections()]
        assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} <= {
            "127.0.0.1",
            "::1",
        }
    deadline = time.monotonic() + 60
    while second_worker.is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not second_worker.is_running()
