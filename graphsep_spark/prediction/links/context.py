"""What every step of link prediction needs: the engine, scratch space and the settings."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import call
from typing import Any

from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.prediction.links.attribute_vectors import AttributeVectors
from graphsep_spark.prediction.links.candidates import SearchLimits
from graphsep_spark.prediction.links.edges import Edges
from graphsep_spark.prediction.links.feature_graph import FeatureGraph, build_feature_graph
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store


@dataclass(frozen=True)
class LinkContext:
    """The engine and settings of one run. It caches the latest feature graph."""

    engine: Engine
    scratch: Store
    budget: TaskBudget
    limits: SearchLimits
    seed: int
    requested_model: str = "auto"
    has_isolated_nodes: bool = False  # only then does the model need to learn about them
    attributes: AttributeVectors | None = None
    _graphs: dict[str, FeatureGraph] = field(default_factory=dict, init=False)

    @property
    def key(self) -> str:
        """Identifies the settings that change a result, for the stage cache."""
        attributes_key = self.attributes and self.attributes.key
        return f"{self.limits}-{self.seed}-{self.requested_model}-{attributes_key}"

    def create_store(self) -> Store:
        """Return an empty scratch store. No path is reused, as an executor may have cached it."""
        return self.scratch.get_child(uuid.uuid4().hex)

    def run_task[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` in one task, so that the driver never reads the arrays that it uses."""
        return self.engine.map(call, [partial(function, *args)])[0]

    def get_graph(self, edges: Edges) -> FeatureGraph:
        """Return the feature graph of `edges`. Building one deletes the previous one."""
        if edges.key not in self._graphs:
            if self._graphs:
                self._graphs.popitem()[1].graph.store.clear()
            self._graphs[edges.key] = build_feature_graph(
                edges, self.attributes, self.create_store(), self.engine, self.budget, self.seed
            )
        return self._graphs[edges.key]

    def to_local(self) -> "LinkContext":
        """Return a single-threaded, in-memory context for use inside one task."""
        return replace(self, engine=Workers(1), scratch=MemoryStore())
