import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from graphsep_spark.cli import main
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.arguments import load_commands
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.redaction import redact_credentials
from tests.networks import generate_communities, write_rows

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def edge_file(tmp_path):
    return write_rows(tmp_path / "edges.tsv", generate_communities()[0].edges)


def run_failing_command(capsys, *arguments):
    """Return the exit code and the last line on standard error."""
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    return exit_info.value.code, capsys.readouterr().err.splitlines()[-1]


def test_demo_writes_evaluation_and_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--dim", "16", "--trees", "10"]) is None
    summary = json.loads(Path("graphsep-demo/summary.json").read_text())
    assert summary["evaluation"]["linear_svm"]["f1"] > 0.8
    assert summary["evaluation"]["verdict"] in capsys.readouterr().out
    assert "<svg" in Path("graphsep-demo/report.html").read_text()


@pytest.mark.parametrize("command", load_commands())
def test_help_loads_no_numerical_library(command):
    code = "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules))\n"
    code += f"from graphsep_spark.cli import main; main(['{command}', '--help'])"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--memory" in output
    assert output.endswith("False\n")


@pytest.mark.parametrize("command", ["count", "embed", "run"])
def test_scikit_learn_loads_only_for_labels(command, edge_file, tmp_path):
    code = (
        f"import sys, graphsep_spark.cli as cli; cli.main({[command, edge_file, '--out', 'o']})\n"
    )
    code += "print('sklearn' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert output.endswith("False\n")


def test_flags_override_the_config_file(edge_file, tmp_path):
    (tmp_path / "c.yaml").write_text("graphlets: [1, 8]\ntop-k: 3\nseed: 5\n")
    main(
        [
            "adjacency",
            edge_file,
            "--out",
            f"{tmp_path}/o",
            "--config",
            f"{tmp_path}/c.yaml",
            "--top-k=4",
        ]
    )
    settings = json.loads((tmp_path / "o/summary.json").read_text())["settings"]
    assert (settings["graphlets"], settings["top_k"], settings["seed"]) == ([1, 8], 4, 5)


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.yaml")), ids=lambda path: path.name)
def test_example_config_is_valid(path):
    assert build_arguments(RunArguments, {"graph": "g", "config": path}) != RunArguments("g")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("dimm: 3", "no setting 'dimm'. Did you mean 'dim'"),
        ("dim: many", "dim cannot be 'many'"),
        ("sample_rate: 2", "less than or equal to 1"),
        ("representation: gpmi9", "no representation 'gpmi9'"),
        ("memory: lots", "sizes, such as"),
        ("memory: 16", "need a unit"),
        ("exact: true\ntop_k: 3", "exact rules out"),
        ("graphlets: [9]", "among 0 to 8"),
        ("- a list", "setting: value"),
    ],
)
def test_invalid_setting_prints_one_line_and_exits_with_2(
    edge_file, tmp_path, capsys, config, message
):
    (tmp_path / "c.yaml").write_text(config)
    exit_code, line = run_failing_command(
        capsys, "count", edge_file, "--out", tmp_path / "o", "--config", tmp_path / "c.yaml"
    )
    assert exit_code == 2
    assert line.startswith("graphsep: error:")
    assert message in line
    assert not (tmp_path / "o").exists()


def test_exit_codes_and_json_logs(edge_file, tmp_path, capsys):
    common_flags = ["--out", tmp_path / "o", "--log-format", "json"]
    cases = {
        2: ["count", tmp_path / "absent.tsv"],
        3: ["adjacency", edge_file, "--exact", "--memory", "100kB"],
    }
    for expected, arguments in cases.items():
        exit_code, line = run_failing_command(capsys, *arguments, *common_flags)
        assert exit_code == json.loads(line)["exit_code"] == expected
        assert json.loads(line)["level"] == "error"


def test_unchanged_input_reuses_stored_result(edge_file, tmp_path, capsys):
    def is_recomputed(*flags):
        main(["count", edge_file, "--out", f"{tmp_path}/o", *flags])
        captured = capsys.readouterr()
        assert "180 nodes" in captured.out
        return "unchanged" not in captured.err

    assert is_recomputed()
    assert not is_recomputed()
    assert is_recomputed("--sample-rate", "0.5")
    assert is_recomputed()
    (tmp_path / "o/report.html").unlink()
    assert is_recomputed()
    Path(edge_file).write_text(Path(edge_file).read_text() + "0\t179\n")
    assert is_recomputed()


def test_evaluate_accepts_run_directory(edge_file, tmp_path, capsys):
    labels = write_rows(tmp_path / "labels.tsv", generate_communities()[1].items())
    out = f"{tmp_path}/o"
    main(["embed", edge_file, "--out", out, "--representation", "DeepWalk", "--dim", "8"])
    main(["evaluate", out, "--labels", labels, "--out", out, "--trees", "5"])
    f1_match = re.search(r"embedding .*\nweighted F1  linear SVM ([\d.]+)", capsys.readouterr().out)
    assert float(f1_match[1]) > 0.9


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:SECRET@bucket/edges.tsv",
        "s3://key:SEC/RET@bucket/edges.tsv",
        "ftp://me:p@SECRET@host/x",
        "https://SECRET@host/edges.tsv",
        "https://host/edges.tsv?sig=SECRET&x=1",
        "sc://host:443/;token=SECRET;x-databricks-cluster-id=1",
    ],
)
def test_credentials_are_masked(url):
    masked = redact_credentials({"note": [f"could not open {url} today"]})["note"][0]
    assert "RET" not in masked
    assert masked.startswith("could not open ")
    assert masked.endswith(" today")


def test_credentials_reach_no_log_summary_or_report(edge_file, tmp_path, capsys):
    import fsspec

    url = "memory://user:SECRET@bucket/edges.tsv"
    with fsspec.open(url, "wb") as file:
        file.write(Path(edge_file).read_bytes())
    main(["count", url, "--out", f"{tmp_path}/o", "--scratch", "s3://key:SECRET@bucket"])
    with pytest.raises(SystemExit):
        main(["count", f"{url}.absent", "--out", f"{tmp_path}/o"])
    file_contents = [path.read_bytes() for path in (tmp_path / "o").rglob("*") if path.is_file()]
    assert b"SECRET" not in b"".join(file_contents)
    assert "SECRET" not in "".join(capsys.readouterr())


def test_explicit_solver_overrides_paper_preset():
    assert build_arguments(RunArguments, {"graph": "g", "preset": "paper"}).solver == "textbook"
    assert (
        build_arguments(RunArguments, {"graph": "g", "preset": "paper", "solver": "fast"}).solver
        == "fast"
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "count e --top-k 3",
        "count e --obo go.obo",
        "run e --mixing-steps 3",
        "simulate --baselines line",
        "gcn e --labels l --trees 3",
        "modules e --labels l --export csv",
    ],
)
def test_flag_of_another_command_is_rejected(arguments, capsys):
    exit_code, line = run_failing_command(capsys, *arguments.split(), "--out", "o")
    assert exit_code == 2
    assert "unrecognized arguments" in line


def test_embed_appends_node_features(edge_file, tmp_path):
    rows = [(node, f"{node / 7}\t{node % 5 / 3}") for node in generate_communities()[0]]
    features = write_rows(tmp_path / "features.tsv", [("node", "x\ty"), *rows])
    flags = ["--representation", "line", "--dim", "4", "--features", features]
    main(["embed", edge_file, "--out", f"{tmp_path}/o", *flags])
    parts = json.loads((tmp_path / "o/summary.json").read_text())["embedding"]["parts"]
    assert [(part["representation"], part["dim"]) for part in parts] == [
        ("gpmi0", 4),
        ("node-features", 2),
    ]


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda data: data[:-9], lambda data: bytes(99) + data[99:]]
)
def test_corrupt_table_is_reported_and_rewritten(edge_file, tmp_path, capsys, corrupt_bytes):
    for name in "ab":
        main(["count", edge_file, "--out", f"{tmp_path}/{name}"])
    part = next((tmp_path / "a/orbits.parquet").iterdir())
    part.write_bytes(corrupt_bytes(part.read_bytes()))
    exit_code, line = run_failing_command(capsys, "compare", tmp_path / "a", tmp_path / "b")
    assert exit_code == 2
    assert f"{part} is corrupt" in line
    part.unlink()
    main(["count", edge_file, "--out", f"{tmp_path}/a"])
    main(["compare", f"{tmp_path}/a", f"{tmp_path}/b"])


@pytest.mark.parametrize("input_name", ["graph", "labels", "features"])
def test_pipe_input_is_rejected(edge_file, tmp_path, capsys, input_name):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "link").symlink_to(tmp_path / "fifo")  # as /dev/stdin and <(...) are
    inputs = dict.fromkeys(["graph", "labels", "features"], edge_file) | {
        input_name: tmp_path / "link"
    }
    flags = [f"--{name}={inputs[name]}" for name in ("labels", "features")]
    exit_code, line = run_failing_command(
        capsys, "predict", inputs["graph"], *flags, "--out", tmp_path / "o"
    )
    assert exit_code == 2
    assert "is a pipe or a device" in line and "compressed or not" in line
