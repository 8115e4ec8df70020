"""The stages of `graphsep features`."""

from dataclasses import replace

from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.pipeline.embed.execution import prepare_embedder
from graphsep_spark.pipeline.features import FeaturesArguments
from graphsep_spark.pipeline.predict.execution import add_attributes
from graphsep_spark.prediction.labels.feature_table import write_feature_table
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run


def features(args: FeaturesArguments) -> Result:
    """Write the table `features`, and return the result."""
    with open_run(args) as run:
        selection = GraphSelection(args.as_of, args.time_column)
        nodes, embedder = prepare_embedder(run, args, selection=selection)
        embedder, attributes = (
            replace(embedder, layers=nodes.layers),
            add_attributes(run, args, nodes),
        )
        run.add_records(write_feature_table(embedder, attributes, run.output))
    return run.result
