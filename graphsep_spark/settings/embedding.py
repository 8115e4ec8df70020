"""Settings of the embedded matrix, the embedding dimension and alignment."""

from dataclasses import dataclass
from typing import Any, Literal

from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class MatrixSettings(CountingSettings):
    """Construction of the matrices to factorize."""

    preset: Literal["paper"] | None = define_option(
        None, "run the method as its paper describes it"
    )
    window: int = define_option(10, "steps of a DeepGraphlet walk, and of diffusion", ge=1, le=1000)
    shift: float | None = define_option(None, "PPMI shift b (default: 1)", gt=0)


@dataclass(frozen=True, kw_only=True)
class ComponentSettings:
    """Restriction to the largest connected component."""

    largest_component: bool = define_option(False, "use only the largest connected component")


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings(ComponentSettings, FactorizationSettings, MatrixSettings):
    """The representation to embed and its dimension."""

    representation: str = define_option(
        "auto",
        "auto, diffusion, adjacency, line, deepwalk, gpmi0-8, deepgraphlet0-8, graphlet1-8, gdv,"
        " gdv-ppmi, eigenmaps or eigenmaps1-8",
    )
    dim: int | Literal["auto"] | None = define_option(
        None, "width of each embedding, or auto (default: 128, less on a small graph)"
    )
    node_vectors: Literal["E", "ES"] = define_option(
        "E", "use the rows of E or of E S as node vectors"
    )
    dim_rule: Literal["energy", "elbow"] = define_option(
        "energy", "rule of --dim auto: 90 percent of the singular values' energy, or their elbow"
    )
    all_components: bool | None = define_option(
        None, "the opposite of --largest-component (default: yes, unless --preset paper)"
    )


@dataclass(frozen=True, kw_only=True)
class AlignmentSettings:
    """Alignment of a new embedding to a previous run's space."""

    new_space: bool = define_option(
        False, "do not align to the vectors in --out; this invalidates models fitted on them"
    )
    align_to: Any = define_option(None, "run folder to align the vectors to (default: --out)")
