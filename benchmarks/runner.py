"""Run each side of a comparison in a fresh process, and combine the sides into a table row."""

import json
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.processes import install_peers, measure_process
from benchmarks.timing import CORE_COUNT

WORKER = Path(__file__).with_name("worker.py")
LIBRARIES = ("numpy", "scipy", "numba", "pyarrow", "pandas", "scikit-learn", "pyspark")
COST_KEYS = ("wall", "cpu", "peak")
OURS = "ours"


@dataclass
class Runner:
    """What a benchmark function measures with."""

    inputs: Inputs
    work_directory: Path
    baseline_python: str | None
    use_peers: bool

    def __post_init__(self) -> None:
        self.work_directory.mkdir(parents=True, exist_ok=True)

    @cached_property
    def releases(self) -> dict[str, str]:
        """The interpreter of this release and of any baseline, by column name."""
        if not self.baseline_python:
            return {OURS: sys.executable}
        release = self.call(read_versions, python=self.baseline_python)["release"]
        return {OURS: sys.executable, release: self.baseline_python}

    @cached_property
    def peer_python(self) -> Path:
        return install_peers(self.work_directory, "peers")

    @cached_property
    def environment(self) -> dict:
        """The release, hardware and library versions that are stored with each result."""
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        hardware = f"{CORE_COUNT} cores, {model[1] if model else platform.machine()}"
        return read_versions() | {"hardware": hardware}

    def get_seeds(self, count: int) -> list[int]:
        """Return `count` seeds, or one in a smoke run."""
        return list(range(1 if self.inputs.smoke else count))

    def call(self, function: Callable, *args, python=sys.executable, include_children=False):
        """Return `function(*args)`, computed in a fresh process of `python`.

        `function` is defined at module level. Arguments and result travel as JSON, paths as `str`.
        A dict result with `"cost": "process"` gets the cost of the entire process.
        """
        with tempfile.NamedTemporaryFile("r") as result_file:
            target = function.__module__, function.__name__, json.dumps(args, default=str)
            command = [python, "-P", WORKER, *target, result_file.name]
            cost = measure_process(command, self.work_directory, include_children)
            result = json.load(result_file)
        if isinstance(result, dict) and result.pop("cost", None):
            result |= cost
        return result

    def run_command(self, *args, python=sys.executable, output="output", include_children=False):
        """Run `graphsep ARGS --out OUTPUT` into a new run folder; return its cost and `summary`."""
        output_directory = self.work_directory / output
        shutil.rmtree(output_directory, ignore_errors=True)
        command = [python, "-P", "-m", "graphsep_spark", *args, "--out", output_directory]
        cost = measure_process(command, self.work_directory, include_children)
        return cost | {"summary": json.loads((output_directory / "summary.json").read_text())}

    def call_peers(self, peers: dict[str, Callable], *args, environment="peers") -> dict[str, dict]:
        """Return each peer function's result by name, or nothing if peers are disabled."""
        if not (self.use_peers and peers):
            return {}
        python = install_peers(self.work_directory, environment)
        return {name: self.call(function, *args, python=python) for name, function in peers.items()}

    def compare(
        self,
        function: Callable,
        *args,
        peers=None,
        environment="peers",
        metric="wall",
        **tolerances,
    ) -> dict:
        """Call `function` in each release, and `peers`, with the same `args`. See `build_row`."""
        sides = {
            name: self.call(function, *args, python=python)
            for name, python in self.releases.items()
        }
        sides |= self.call_peers(peers or {}, *args, environment=environment)
        return build_row(sides, metric, **tolerances)

    def compare_command(self, *args, summarize=lambda summary: {}, metric="wall") -> dict:
        """Run a command in each release. `summarize` picks the metrics from its summary."""
        sides = {}
        for name, python in self.releases.items():
            result = self.run_command(*args, python=python)
            sides[name] = summarize(result.pop("summary")) | result
        return build_row(sides, metric)


def build_row(sides: dict[str, dict], metric: str = "wall", **tolerances: float) -> dict:
    """Combine the results of several sides into {column: value}. The first side is the reference.

    A side's cost is one column, followed by the reference's speedup in `metric` ("wall" or "cpu").
    An `answer` must equal the reference's, within any `tolerances` of `assert_allclose`. Every
    other key is a column of its own.
    """
    reference, row = next(iter(sides.values())), {}
    for name, result in sides.items():
        if "answer" in result:
            check = np.testing.assert_allclose if tolerances else np.testing.assert_equal
            check(result["answer"], reference["answer"], err_msg=f"{name} differs", **tolerances)
        if metric in result:
            row[name] = {key: result[key] for key in COST_KEYS}
            if result is not reference:
                unit = "CPU ratio to" if metric == "cpu" else "speedup over"
                row[f"{unit} {name}"] = f"{result[metric] / reference[metric]:.2f}"
    for name, result in sides.items():
        for key in (key for key in result if key not in ("answer", *COST_KEYS)):
            row[key if result is reference else f"{key}, {name}"] = result[key]
    return row


def read_versions() -> dict:
    """Return the versions of this package, of Python and of the main libraries."""
    versions = {"Python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
    return {"release": version("graphsep-spark"), "versions": versions}
