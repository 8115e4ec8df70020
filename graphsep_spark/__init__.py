"""Linearly separable network embeddings from graphlets.

Public names are imported lazily, so that `import` and `graphsep --help` are fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_EXPORTS_BY_MODULE = {
    "api.counting": ("count_orbits", "graphlet_adjacency"),
    "api.commands": (
        *("embed", "run", "evaluate", "find_modules", "plan", "compare", "simulate", "update"),
        *("predict", "features", "prioritize", "explain", "similar"),
        *("topology", "multiplex", "temporal", "gcn"),
    ),
    "api.links": ("links", "resource_allocation"),
    "api.graphframes": ("to_graphframe",),
    "api.embedding_estimator": ("GraphletEmbedding",),
    "api.onmtf_estimator": ("ONMTF",),
    "results.result": ("Result", "open_result"),
    "errors": ("GraphsepError",),
    "settings.reading": ("UnusedInputWarning",),
}
_MODULE_BY_EXPORT = {name: module for module, names in _EXPORTS_BY_MODULE.items() for name in names}

if TYPE_CHECKING:  # for editors and type checkers
    from graphsep_spark.api.commands import *  # noqa: F403
    from graphsep_spark.api.counting import count_orbits as count_orbits
    from graphsep_spark.api.counting import graphlet_adjacency as graphlet_adjacency
    from graphsep_spark.api.embedding_estimator import GraphletEmbedding as GraphletEmbedding
    from graphsep_spark.api.graphframes import to_graphframe as to_graphframe
    from graphsep_spark.api.links import links as links
    from graphsep_spark.api.links import resource_allocation as resource_allocation
    from graphsep_spark.api.onmtf_estimator import ONMTF as ONMTF
    from graphsep_spark.errors import GraphsepError as GraphsepError
    from graphsep_spark.results.result import Result as Result
    from graphsep_spark.results.result import open_result as open_result
    from graphsep_spark.settings.reading import UnusedInputWarning as UnusedInputWarning
else:
    __all__ = list(_MODULE_BY_EXPORT)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_EXPORT[name]}"), name)


def __dir__() -> list[str]:
    return list(_MODULE_BY_EXPORT)
