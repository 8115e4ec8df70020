"""Every command through the command line, Python and Spark."""

import tempfile

import pandas as pd

import graphsep_spark as gs
from benchmarks.processes import measure_process
from benchmarks.registry import benchmark
from benchmarks.runner import COST_KEYS, build_row
from benchmarks.timing import time_call

FUNCTION_NAMES = {
    "count": "count_orbits",
    "adjacency": "graphlet_adjacency",
    "modules": "find_modules",
}
LABELED_COMMANDS = ("run", "predict", "modules", "gcn")
# The input table of a command that does not read `edges`, and the name of its first column.
KEYED_TABLES = {"multiplex": ("multiplex", "layer"), "temporal": ("contacts", "time")}
NETWORKS = {
    "count": ("email-eu-core", "caida-routers"),
    "adjacency": ("email-eu-core", "coauthor-cs"),
    "embed": ("email-eu-core", "github"),
    "features": ("email-eu-core", "github"),
    "run": ("email-eu-core", "actor"),
    "predict": ("email-eu-core", "actor"),
    "links": ("email-eu-core", "actor"),
    "modules": ("biogrid-pombe", "biogrid-yeast"),
    "topology": ("email-eu-core", "caida-routers"),
    "gcn": ("email-eu-core", "github"),
    "multiplex": ("multiplex-aarhus", "multiplex-celegans-genetic"),
    "temporal": ("sociopatterns-hospital",),
}
CASES = [f"{command} {name}" for command, names in NETWORKS.items() for name in names]


def get_paths(runner, command, name):
    """Return the command's input file, followed by the labels if it takes any."""
    table = KEYED_TABLES.get(command, ("edges",))[0]
    tables = (table, "labels") if command in LABELED_COMMANDS else (table,)
    return [runner.inputs.get_file(name, table) for table in tables]


@benchmark("Command line and Python", CASES)
def measure_interfaces(runner, case):
    """Default settings on the whole network. The command line is the whole process, with its run
    folder and report. Python is a call on a pandas DataFrame, without a run folder."""
    command, name = case.split()
    paths = get_paths(runner, command, name)
    cost = runner.run_command(command, paths[0], *(f"--labels={path}" for path in paths[1:]))
    warm_up_paths = get_paths(runner, command, NETWORKS[command][0])
    return {
        "command line": {key: cost[key] for key in COST_KEYS},
        "Python": runner.call(time_function, command, warm_up_paths, paths, False),
    }


@benchmark("Spark DataFrames", CASES, smoke=False)
def measure_spark(runner, case):
    """The Python call on a DataFrame of a warm Spark session in local mode."""
    command, name = case.split()
    paths, warm_up_paths = (get_paths(runner, command, x) for x in (name, NETWORKS[command][0]))
    return {"wall seconds": runner.call(time_function, command, warm_up_paths, paths, True)["wall"]}


def time_function(command, warm_up_paths, paths, on_spark):
    function = getattr(gs, FUNCTION_NAMES.get(command, command))
    columns = [*KEYED_TABLES.get(command, ())[1:], "src", "dst"]

    def prepare_call(input_path, *label_paths):
        frame = pd.read_csv(input_path, sep="\t", names=columns, dtype=str)
        if on_spark:
            from pyspark.sql import SparkSession

            builder = SparkSession.builder.config("spark.driver.host", "127.0.0.1")
            spark = builder.config("spark.ui.enabled", "false").getOrCreate()
            frame = spark.read.csv(input_path, sep="\t").toDF(*columns)
        return lambda: function(frame, *label_paths)

    return time_call(prepare_call(*paths), prepare_call(*warm_up_paths), max_repeats=1)[1]


@benchmark("Startup", ["first demo", "demo", "--help"], smoke=False)
def measure_startup(runner, case):
    """Whole processes. The first demo starts with an empty kernel cache, as after an install."""
    sides = {}
    for name, python in runner.releases.items():
        with tempfile.TemporaryDirectory() as directory:
            prefix = ["env", f"NUMBA_CACHE_DIR={directory}/kernels"] * (case == "first demo")
            args = [case] if case == "--help" else ["demo", "--out", f"{directory}/output"]
            command = [*prefix, python, "-P", "-m", "graphsep_spark", *args]
            sides[name] = measure_process(command, runner.work_directory)
    return build_row(sides)
