"""The example schedules, run as their schedulers would run them."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml
from databricks.bundles.jobs import Job

from graphsep_spark.cli.parser import parse_arguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.results.catalog_tables import TABLE_PREFIX_PATTERN
from graphsep_spark.runtime.spark_catalog import is_table_name
from tests.networks import generate_communities, write_rows
from tests.spark_cluster import ROOT

BUNDLE = yaml.safe_load((ROOT / "conf/databricks/databricks.yml").read_text())
JOB = BUNDLE["resources"]["jobs"]["graphsep"]
NETWORK, GROUPS = generate_communities(12)


def test_bundle_job_matches_databricks_schema():
    assert Job.from_dict(JOB).as_dict() == JOB
    with pytest.raises(ValueError, match="shedule"):  # confirms that unknown keys are rejected
        Job.from_dict(JOB | {"shedule": {}})


def test_wheel_task_has_valid_flags_that_fit_its_machines():
    task = JOB["tasks"][0]["python_wheel_task"]
    assert task["entry_point"] in distribution(task["package_name"]).entry_points.names
    flags = (re.sub(r"\$\{var\.(\w+)}", r"my-\1", parameter) for parameter in task["parameters"])
    args = build_arguments(
        RunArguments, {k: v for k, v in parse_arguments(list(flags)).items() if k != "command"}
    )
    assert (args.engine, args.dask) == ("spark", "spark")
    assert all(map(is_table_name, (args.graph, args.labels)))
    assert TABLE_PREFIX_PATTERN.fullmatch(args.table_prefix)
    assert args.out == "/Volumes/my-catalog/my-schema/my-volume/run"
    cluster = JOB["job_clusters"][0]["new_cluster"]
    assert "init_scripts" not in cluster

    core_count, available_bytes = 4, (30.5 - 6) * 2**30  # an i3.xlarge, less the system's share
    python_bytes = {"driver": args.driver_bytes, "executor": 4 * core_count * args.task_bytes}
    for role, byte_count in python_bytes.items():
        heap_bytes = int(cluster["spark_conf"][f"spark.{role}.memory"].removesuffix("g")) * 2**30
        assert heap_bytes + byte_count <= available_bytes, role
    assert (
        args.memory_bytes <= args.driver_bytes + cluster["num_workers"] * python_bytes["executor"]
    )


def test_cron_line_prints_only_on_failure(tmp_path):
    command = (ROOT / "conf/crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    variables = {"GRAPHSEP": str(Path(sys.executable).with_name("graphsep")), "DATA": str(tmp_path)}
    # cron passes no environment, so NUMBA_CACHE_DIR is forwarded explicitly.
    variables |= {name: os.environ[name] for name in {"NUMBA_CACHE_DIR"} & {*os.environ}}
    command = command.replace(" --log-format", " --representation=line --trees=5 --log-format")

    def run_cron_line():
        return subprocess.run(command, shell=True, env=variables, capture_output=True).stdout

    assert b"exited with 2" in run_cron_line()
    write_rows(tmp_path / "edges.tsv", NETWORK.edges)
    write_rows(tmp_path / "labels.tsv", GROUPS.items())
    assert run_cron_line() == run_cron_line() == b""
    log = [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert "unchanged" in log[-1]["message"]
