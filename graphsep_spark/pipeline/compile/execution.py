"""The stages of `graphsep compile`."""

from dataclasses import replace

from graphsep_spark.pipeline.adjacency import AdjacencyArguments
from graphsep_spark.pipeline.adjacency.execution import adjacency
from graphsep_spark.pipeline.compile import CompileArguments
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.pipeline.count.execution import count
from graphsep_spark.pipeline.demo import example_network
from graphsep_spark.pipeline.links import LinksArguments
from graphsep_spark.pipeline.links.execution import links
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.run.execution import run
from graphsep_spark.results.result import Result


def compile(args: CompileArguments) -> Result:
    """Run the main commands on small inputs to compile their kernels."""
    network, labels = example_network()
    top_k_args = AdjacencyArguments(network, top_k=4, **args.settings)
    adjacency(replace(top_k_args, task_memory="200kB"))
    adjacency(replace(top_k_args, sample_rate=0.2))
    count(CountArguments([(0, 1, 2.0), (1, 2, 3.0)], directed=True, weighted=True, **args.settings))
    links(LinksArguments(network, **args.settings))
    return run(RunArguments(network, labels, dim=8, folds=2, trees=1, **args.settings))
