"""Credentials never reach logs or files. Each address is a loopback port that the test binds."""

import os
import socket
import traceback
from unittest.mock import patch

import pytest

import graphsep_spark as gs
from graphsep_spark.cli import main
from tests.networks import write_rows

USERINFO_VALUES = [
    "SECRET@corp.example:SECRET",
    "SECRET",
    "SECRET:SECRET/SECRET",
    "SECRET:SECRET SECRET",
]


@pytest.fixture
def reserved_address():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


@pytest.fixture
def edge_file(tmp_path):
    return write_rows(tmp_path / "edges.tsv", [(1, 2), (2, 3), (1, 3), (3, 4)])


@pytest.mark.parametrize("userinfo", USERINFO_VALUES)
@pytest.mark.parametrize("input_name", ["graph", "labels", "out", "config"])
def test_errors_redact_userinfo(
    edge_file, tmp_path, reserved_address, capsys, userinfo, input_name
):
    inputs = {"graph": edge_file, "labels": edge_file, "out": str(tmp_path / "out")}
    inputs[input_name] = f"ftp://{userinfo}@{reserved_address}/file"
    with pytest.raises((gs.GraphsepError, OSError)) as raised:
        gs.run(**inputs)
    assert "SECRET" not in "".join(traceback.format_exception(raised.value)).upper()
    with pytest.raises(SystemExit):
        main(["run", inputs.pop("graph"), *(f"--{name}={url}" for name, url in inputs.items())])
    assert "SECRET" not in "".join(capsys.readouterr()).upper()


def test_unknown_flag_error_redacts_userinfo(edge_file, reserved_address, capsys):
    with pytest.raises(SystemExit):
        main(["count", edge_file, "--out", "o", "--scrach", f"http://SECRET@{reserved_address}/"])
    assert "SECRET" not in capsys.readouterr().err


@pytest.mark.parametrize("scheme", ["tcp://", ""])
def test_run_directory_contains_no_userinfo(edge_file, tmp_path, reserved_address, scheme):
    unused_settings = {
        "dask": f"{scheme}SECRET:SECRET@{reserved_address}",
        "scratch": f"http://SECRET@{reserved_address}/",
    }
    gs.count_orbits(edge_file, tmp_path / "out", **unused_settings)
    file_contents = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert b"SECRET" not in b"".join(file_contents)


def test_dask_address_is_stripped_of_userinfo(
    edge_file, tmp_path, reserved_address, capfd, monkeypatch
):
    monkeypatch.setattr("graphsep_spark.runtime.dask_cluster.CONNECT_TIMEOUT_SECONDS", 0.2)
    with pytest.raises(SystemExit, match="4"):
        main(
            [
                "embed",
                edge_file,
                "--out",
                f"{tmp_path}/o",
                "--dask",
                f"tcp://SECRET:SECRET@{reserved_address}",
            ]
        )
    log_output = capfd.readouterr().err
    assert reserved_address in log_output
    assert "SECRET" not in log_output.upper()


def test_spark_connect_error_redacts_token(edge_file, tmp_path, reserved_address, capsys):
    pytest.importorskip("pyspark.sql.connect.session")
    master = f"sc://SECRET:SECRET@{reserved_address}/;token=SECRET==SECRET"  # the last = is invalid
    # A Connect session that fails to start leaves its mode in the environment.
    with patch.dict(os.environ), pytest.raises(SystemExit):
        main(["count", edge_file, "--out", f"{tmp_path}/out", "--master", master])
    assert "SECRET" not in capsys.readouterr().err
