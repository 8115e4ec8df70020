"""Selection of the nodes to embed: all nodes, or the largest connected component."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from graphsep_spark.graph.components import find_largest_component
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.subgraphs import build_component_graph
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import DroppedRows, SummaryFields, SummaryRecord


@dataclass(frozen=True)
class ComponentSummary(SummaryFields):
    """The algorithm that found the connected components."""

    section = "graph"
    components_found_by: str


@dataclass(frozen=True)
class EmbeddedNodes:
    """The full graph, and its subgraph of embedded nodes."""

    full_graph: Graph
    graph: Graph  # induced on the embedded nodes, in the same order
    is_embedded: np.ndarray | None = None  # mask over `full_graph`; None if all are embedded
    summary_records: tuple[SummaryRecord, ...] = ()
    layers: Mapping[str, Graph] = field(default_factory=dict)  # by name, if `graph` is their union

    def write_excluded_nodes(self, output: Output) -> None:
        if self.is_embedded is not None:
            ids = self.full_graph.ids.filter(pa.array(~self.is_embedded))
            output.write_table("left_out", pa.table({"node": ids}))


@dataclass(frozen=True)
class _ComponentMetadata:
    """The cached result of the component stage."""

    method: str
    boundaries: tuple[int, ...] | None = None  # None if the graph is connected
    edge_count: int = 0


def select_embedded_nodes(
    resources: Resources, graph: Graph, settings: EmbeddingSettings
) -> EmbeddedNodes:
    """Return all nodes, or the largest component if `settings.largest_component` is set."""
    if not settings.largest_component:
        return EmbeddedNodes(graph, graph)
    stage = resources.run_stage("component", _extract_largest_component, graph, graph.cuts)
    summary = ComponentSummary(stage.metadata.method)
    if stage.metadata.boundaries is None:
        return EmbeddedNodes(graph, graph, None, (summary,))
    subgraph = Graph(stage.store, stage.metadata.boundaries, stage.metadata.edge_count, stage.key)
    dropped = DroppedRows(
        {"nodes_outside_largest_component": graph.node_count - subgraph.node_count}
    )
    return EmbeddedNodes(graph, subgraph, stage.store.get("inside"), (summary, dropped))


def measure_fragmentation(resources: Resources, graph: Graph) -> float:
    """Return the fraction of the non-isolated nodes that lie outside the largest component."""
    return resources.run_stage("fragmentation", _compute_fragmentation, graph).metadata


def _compute_fragmentation(resources: Resources, store: Store, graph: Graph) -> float:
    with resources.time_step("components"):
        engine = resources.select_engine(2 * graph.edge_count)
        in_component, _ = find_largest_component(graph, engine, store.get_child("work"))
    has_edges = graph.degrees > 0
    return float((has_edges & ~in_component).sum() / max(has_edges.sum(), 1))


def _extract_largest_component(
    resources: Resources, store: Store, graph: Graph, _: tuple
) -> _ComponentMetadata:
    with resources.time_step("components"):
        in_component, method = find_largest_component(
            graph, resources.engine, store.get_child("work")
        )
        if in_component.all():
            return _ComponentMetadata(method)
        subgraph = build_component_graph(graph, resources.engine, in_component, store)
    return _ComponentMetadata(method, subgraph.cuts, subgraph.edge_count)
