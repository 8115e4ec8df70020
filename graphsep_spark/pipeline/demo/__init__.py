"""`graphsep demo`: `run` on a generated network, which needs no download."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from graphsep_spark.pipeline.run import StudySettings
from graphsep_spark.pipeline.support.arguments import OUT_METADATA, Arguments

if TYPE_CHECKING:
    import networkx as nx

CLASS_SIZES = {"astronomy": 130, "botany": 110, "chemistry": 90, "dentistry": 70}


@dataclass(frozen=True)
class DemoArguments(StudySettings, Arguments):
    """Execute `run` on a built-in example network."""

    command, needs_out = "demo", False
    excluded_settings = ("max_terms", "verdict_terms")
    out: Any = field(default=None, metadata=OUT_METADATA)


def example_network() -> tuple["nx.Graph", dict[int, str]]:
    """Return a graph of power-law cluster communities plus random edges, and its labels."""
    import networkx as nx

    sizes = CLASS_SIZES.values()
    network = nx.disjoint_union_all(nx.powerlaw_cluster_graph(n, 3, 0.6, seed=n) for n in sizes)
    network.add_edges_from(nx.gnm_random_graph(len(network), 700, seed=1).edges)
    labels = (label for label, size in CLASS_SIZES.items() for _ in range(size))
    return network, dict(enumerate(labels))
