"""Record a release's interface, and write a run folder for each of its commands.

With that release installed, `python tests/compatibility/snapshot.py` writes
`tests/data/release-VERSION.json` and `.tar.xz`. Only the public interface is used.
"""

import contextlib
import inspect
import io
import json
import re
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import graphsep_spark as gs
from graphsep_spark.cli import main

DATA_DIRECTORY = Path(__file__).parents[1] / "data"
FAST = "--dim 4 --folds 3 --trees 5"
# Each command line by the name of its run folder, in order of dependency.
COMMAND_LINES = {
    "count": "count edges.tsv --graphlet-size 5 --random-graphs 2 --export csv",
    "count-directed": "count weighted.csv --directed --weighted",
    "adjacency": "adjacency edges.tsv --graphlets 2,5",
    "embed": "embed edges.tsv --dim 4 --export csv,word2vec",
    "embed-weighted": "embed weighted.csv --dim 4 --directed --weighted",
    "embed-features": "embed edges.tsv --dim 4 --features features.csv",
    "run": f"run edges.tsv --labels labels.tsv {FAST}",
    "run-paper": f"run edges.tsv --labels labels.tsv {FAST} --preset paper --max-rounds 20",
    "run-terms": f"run edges.tsv --labels terms.tsv {FAST} --representation gpmi1",
    "predict": "predict edges.tsv --labels labels.tsv --dim 4 --folds 3",
    "predict-terms": "predict edges.tsv --labels terms.tsv --dim 4 --folds 3",
    "predict-features": (
        "predict edges.tsv --labels labels.tsv --dim 4 --folds 3 --features features.csv"
    ),
    "links": "links edges.tsv --top 20",
    "links-pairs": "links edges.tsv --pairs pairs.tsv",
    "links-bipartite": "links ratings.csv --bipartite --top 20",
    "update": "update run today.tsv",
    "similar": "similar embed --top 3",
    "evaluate": "evaluate embed --labels labels.tsv --folds 3 --trees 5",
    "modules": "modules edges.tsv --labels terms.tsv --dim 4",
    "compare": "compare run update",
    "simulate": "simulate --mixing-steps 2 --dim 4 --folds 2",
    "topology": "topology weighted.csv --weighted --hodge",
    "multiplex": "multiplex layers.csv --dx-steps 3 --spectral-dim 2",
    "temporal": "temporal contacts.csv --sources 0 --time-window 100",
    "gcn": "gcn edges.tsv --labels labels.tsv --features features.csv --epochs 5",
}
# Summary entries whose keys depend on the input or the machine.
DYNAMIC_KEYS = {"timings", "versions", "dropped", "reused"}


def write_inputs():
    """Write small generated input files into the working directory."""
    random = np.random.default_rng(0)
    graph = nx.planted_partition_graph(3, 30, 0.25, 0.02, seed=0)
    edges = pd.DataFrame(graph.edges, columns=["src", "dst"])
    nodes = np.arange(len(graph))
    classes = nodes // 30
    labeled = nodes[nodes % 5 > 0]
    terms = [(node, f"t{classes[node]}") for node in labeled]
    terms += [(node, f"u{node // 45}") for node in labeled]
    for name, rows in {
        "edges": edges.to_numpy(),
        "today": [*edges.to_numpy()[3:].tolist(), (90, 1), (90, 2), (90, 3)],
        "labels": [(node, f"c{classes[node]}") for node in labeled],
        "terms": terms,
        "pairs": [(0, 1), (0, 89), (31, 35)],
    }.items():
        pd.DataFrame(rows).to_csv(f"{name}.tsv", sep="\t", header=False, index=False)
    features = {"node": nodes, "size": random.normal(classes).round(2)}
    features["region"] = random.choice(["north", "south"], len(nodes))
    for name, table in {
        "weighted": edges.assign(weight=random.integers(1, 9, len(edges))),
        "layers": edges.assign(layer=random.choice(["a", "b"], len(edges))),
        "contacts": edges.assign(time=random.integers(0, 300, len(edges))),
        "ratings": edges.set_axis(["user", "item"], axis=1),
        "features": pd.DataFrame(features),
    }.items():
        table.to_csv(f"{name}.csv", index=False)


def run_command_line(*arguments):
    """Run the command line in this process, and return its standard output."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            main(list(arguments))
        except SystemExit as exit_status:
            if exit_status.code:
                raise
    return output.getvalue()


def describe_interface():
    """Return each command's flags, and each public name's parameters."""
    commands = re.findall(r"^ {4}([a-z]+)\b", run_command_line("--help"), re.MULTILINE)
    flags = {}
    for command in commands:
        option_lines = re.findall(r"^  --.*", run_command_line(command, "--help"), re.MULTILINE)
        options = (line.strip().split("  ")[0] for line in option_lines)
        flags[command] = sorted(set(re.findall(r"--[a-z][a-z0-9-]*", " ".join(options))))
    parameters = {}
    for name in gs.__all__:
        value = getattr(gs, name)
        if inspect.isfunction(value) or hasattr(value, "fit"):
            declared = inspect.signature(value).parameters.values()
            parameters[name] = {
                "positional": [p.name for p in declared if p.kind <= p.POSITIONAL_OR_KEYWORD],
                "keywords": sorted(p.name for p in declared if p.kind == p.KEYWORD_ONLY),
            }
    return {"names": sorted(gs.__all__), "flags": flags, "parameters": parameters}


def iter_key_paths(value, prefix=""):
    """Yield the dotted path of every key in a nested JSON value."""
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            if key not in DYNAMIC_KEYS:
                yield from iter_key_paths(item, f"{prefix}{key}.")


def describe_result(result):
    """Return a result's files, summary keys, and the column types of each table."""
    columns = {
        name: {field.name: str(field.type) for field in result.table(name).schema}
        for name in result.tables
    }
    summary_keys = sorted(set(iter_key_paths(result.summary)))
    return {"files": result.files, "columns": columns, "summary_keys": summary_keys}


def write_snapshot():
    stem = DATA_DIRECTORY / f"release-{version('graphsep-spark')}"
    snapshot = describe_interface() | {"runs": {}}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_inputs()
        for name, command_line in COMMAND_LINES.items():
            run_command_line(*command_line.split(), "--out", name)
            result = gs.open_result(name)
            snapshot["runs"][name] = describe_result(result) | {
                "row_counts": {table: len(result[table]) for table in result.tables}
            }
        for name in ("embed", "embed-weighted", "predict"):
            graph = "weighted.csv" if name == "embed-weighted" else "today.tsv"
            updated = gs.update(name, graph)
            table = "predictions" if name == "predict" else "embedding"
            updated[table].to_parquet(f"{name}-updated.parquet")
        with tarfile.open(f"{stem}.tar.xz", "w:xz") as archive:
            archive.add(".", filter=lambda item: None if "/stages" in item.name else item)
    Path(f"{stem}.json").write_text(json.dumps(snapshot, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write_snapshot()
