"""The stages of `graphsep simulate`."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.simulate import SimulateArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.selection import simulation
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.summary_records import DroppedRows


def simulate(args: SimulateArguments) -> Result:
    """Embed and score random partition graphs, and return the run's result."""
    with open_run(args) as run:
        run.set_network(None)
        settings = simulation.resolve_simulation_settings(args.select_settings(EmbeddingSettings))
        graph_specs = simulation.build_graph_specs(args.mixing_steps, args.seed)
        with run.resources.time_step("simulate"):
            # Each graph is processed locally within one task, on any executor.
            local_overrides: Any = {
                "engine": "local",
                "master": None,
                "dask": None,
                "table_prefix": None,
            }
            task_args = (
                settings,
                replace(args.select_settings(RuntimeSettings), cores=1, **local_overrides),
                args.folds,
            )
            measurements = run.resources.workers.map(
                simulation.evaluate_graph, graph_specs, *task_args, label="graphs"
            )
        rows, representation_name = [row for row in measurements if row], settings.representation
        if len(rows) < 3:
            raise InputError(
                f"{representation_name} is empty on these graphs. Choose another, or lower --shift."
            )
        run.output.write_table("simulation", pa.Table.from_pylist(rows))
        summary_values = (
            len(rows),
            simulation.NODE_COUNT,
            representation_name,
            settings.dim,
            simulation.correlate_with_f1(rows),
        )
        dropped_rows = DroppedRows({"graphs_with_an_empty_matrix": len(graph_specs) - len(rows)})
        run.add_records(simulation.SimulationSummary(*summary_values), dropped_rows)
    return run.result
