"""The registry of matrix representations."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.errors import InputError, format_suggestion
from graphsep_spark.graphlets.catalog import GRAPHLETS
from graphsep_spark.settings.reading import EdgeDirection


@dataclass(frozen=True)
class Representation:
    """A node-by-node matrix, and the method that embeds it."""

    name: str
    graphlet: int | None  # None for GDV similarity
    transform: Literal["none", "gpmi", "walk"] = "none"
    method: Literal["onmtf", "diffusion", "eigenmaps"] = "onmtf"
    direction: EdgeDirection = "any"  # which edges of a directed graph

    @property
    def base_matrix(self) -> "Representation":
        """The ONMTF representation that has the same matrix."""
        family = {"eigenmaps": GRAPHLET_ADJACENCIES, "diffusion": GPMI}.get(self.method)
        return family[self.graphlet or 0] if family else self


GRAPHLET_ADJACENCIES = tuple(
    Representation(f"graphlet{k}" if k else "adjacency", k) for k in GRAPHLETS
)
GPMI = tuple(Representation(f"gpmi{k}", k, "gpmi") for k in GRAPHLETS)
DEEPGRAPHLET = tuple(Representation(f"deepgraphlet{k}", k, "walk") for k in GRAPHLETS)
EIGENMAPS = tuple(Representation(f"eigenmaps{k or ''}", k, method="eigenmaps") for k in GRAPHLETS)
SIMILARITIES = Representation("gdv", None), Representation("gdv-ppmi", None, "walk")
DIFFUSION = Representation("diffusion", 0, "gpmi", "diffusion")
ADJACENCY = GRAPHLET_ADJACENCIES[0]
DIRECTIONS: tuple[EdgeDirection, ...] = ("out", "in")
DIRECTED_ADJACENCIES = tuple(
    Representation(f"adjacency-{direction}", 0, direction=direction) for direction in DIRECTIONS
)
DIRECTED_GPMI = tuple(
    Representation(f"gpmi-{direction}", 0, "gpmi", direction=direction) for direction in DIRECTIONS
)
DIRECTED = (*DIRECTED_ADJACENCIES, *DIRECTED_GPMI)  # for directed graphs only
MATRICES = (ADJACENCY, *GPMI, *DEEPGRAPHLET, *GRAPHLET_ADJACENCIES[1:], *SIMILARITIES)
ALIASES = {"line": GPMI[0], "deepwalk": DEEPGRAPHLET[0], "graphlet0": ADJACENCY}
REPRESENTATIONS_BY_NAME = {
    entry.name: entry for entry in (*MATRICES, *DIRECTED, DIFFUSION, *EIGENMAPS)
} | ALIASES


def get_representation(name: str, flag: str = "") -> Representation:
    """Return the representation with this name or alias, ignoring case."""
    if name.lower() not in REPRESENTATIONS_BY_NAME:
        hint = format_suggestion(name.lower(), [*REPRESENTATIONS_BY_NAME])
        raise InputError(f"There is no representation '{name}'{flag and f' for {flag}'}.{hint}")
    return REPRESENTATIONS_BY_NAME[name.lower()]


def get_matrix_representation(name: str, flag: str) -> Representation:
    """Look up `name` for a `flag` that accepts only ONMTF matrix representations."""
    if REPRESENTATIONS_BY_NAME.get(name.lower()) not in MATRICES + DIRECTED:
        valid_names = ", ".join(entry.name for entry in MATRICES + DIRECTED)
        raise InputError(f"{flag} must be one of {valid_names}, not {name!r}.")
    return get_representation(name)
