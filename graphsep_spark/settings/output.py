"""Settings of export formats and result list lengths."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class ExportSettings:
    """Additional output formats."""

    export: tuple[Literal["csv", "word2vec"], ...] = define_option(
        (), "also write the embedding, or count's orbits, as csv, as word2vec text, or both"
    )


@dataclass(frozen=True, kw_only=True)
class TopSettings:
    """The length of a ranked list."""

    top: int | None = define_option(
        None,
        "number of rows to list (default: for links, a tenth of the edges and at least 1,000; for"
        " similar, 10 per node; for prioritize, a million over all sets and at least 100 each)",
        ge=1,
    )
