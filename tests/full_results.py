"""Variants of the single-table API functions that return the whole Result."""

from graphsep_spark.api.signatures import accept_arguments
from graphsep_spark.pipeline.adjacency import AdjacencyArguments
from graphsep_spark.pipeline.adjacency.execution import adjacency as _adjacency
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.pipeline.count.execution import count as _count
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.embed.execution import embed as _embed

count = accept_arguments(CountArguments)(_count)
embed = accept_arguments(EmbedArguments)(_embed)


def adjacency(graph, out=None, **settings):
    return accept_arguments(AdjacencyArguments)(_adjacency)(graph, out=out, **settings)
