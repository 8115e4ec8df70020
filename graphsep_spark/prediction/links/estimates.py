"""The work, memory and disk of link prediction, known before it starts."""

import numpy as np

from graphsep_spark.graph.graph import Graph
from graphsep_spark.graphlets.estimates import ResourceEstimate
from graphsep_spark.prediction.links.candidates import (
    DEFAULT_WIDTH,
    MAX_SHARING_NODES,
    SearchLimits,
    compute_batch_width,
)
from graphsep_spark.prediction.links.inputs import count_left_nodes
from graphsep_spark.prediction.links.ranking import METHODS
from graphsep_spark.prediction.links.splits import HIDDEN_SHARE
from graphsep_spark.runtime.resources import Resources

TASK_BYTES, TASK_BYTES_PER_NODE, BYTES_PER_LINK = 100_000_000, 112, 100
BYTES_PER_WIDTH = 1200  # up to three candidates, with their path sums
GRAPH_BYTES_PER_EDGE, GRAPH_BYTES_PER_NODE = 120, 1200  # of the tasks that build a feature graph
DRIVER_BYTES_PER_NODE = 120
DISK_BYTES_PER_EDGE, DISK_BYTES_PER_NODE = 50, 900
STEPS_PER_WIDTH = 4000  # of the features and the scores of its candidates
PASS_COUNT = 2  # over all candidates: for the test, and for the tables


def estimate_link_cost(
    resources: Resources,
    graph: Graph,
    width: int = DEFAULT_WIDTH,
    link_count: int = 0,
    node_count: int | None = None,
) -> ResourceEstimate:
    """Estimate a run that keeps `link_count` links. `node_count` includes any added nodes."""
    node_count, edge_count = node_count or graph.node_count, graph.edge_count
    limits = SearchLimits.from_width(width, graph.bipartite)
    user_count = count_left_nodes(graph, graph.ids)
    total_width = width * node_count + limits.user_width * user_count
    total_width += int(2 * edge_count * limits.compute_degree_share(edge_count))
    link_count = min(link_count, 3 * total_width)
    task_bytes = TASK_BYTES + TASK_BYTES_PER_NODE * node_count
    task_bytes += int(BYTES_PER_WIDTH * compute_batch_width(total_width))
    task_bytes += BYTES_PER_LINK * max(link_count, int(len(METHODS) * HIDDEN_SHARE * edge_count))
    driver_bytes = graph_bytes = (
        GRAPH_BYTES_PER_EDGE * edge_count + GRAPH_BYTES_PER_NODE * node_count
    )
    if resources.engine.name != "local":
        task_bytes = max(task_bytes, graph_bytes)
        driver_bytes = DRIVER_BYTES_PER_NODE * node_count + BYTES_PER_LINK * link_count
    search_steps = min(
        limits.total_steps * max(node_count / MAX_SHARING_NODES, 1),
        np.sum(graph.degrees.astype(float) ** 3),  # an upper bound on the walks of three steps
    )
    work = PASS_COUNT * (search_steps + STEPS_PER_WIDTH * total_width)
    disk_bytes = DISK_BYTES_PER_EDGE * edge_count + DISK_BYTES_PER_NODE * node_count
    return ResourceEstimate(work, task_bytes, driver_bytes, disk_bytes)
