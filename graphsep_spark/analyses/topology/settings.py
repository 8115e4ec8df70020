"""Settings of `graphsep topology`."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.embedding import ComponentSettings
from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class TopologySettings(ComponentSettings):
    """Homology, filtration and Hodge decomposition options."""

    max_betti: int = define_option(2, "highest dimension of homology", ge=0, le=10)
    homology_field: int = define_option(2, "a prime p: homology is over Z/p", ge=2, le=46337)
    filtration: Literal["auto", "ascending", "descending", "none"] = define_option(
        "auto",
        "order in which edges enter for persistence; auto is ascending, if they have weights",
    )
    hodge: bool = define_option(
        False, "write the simplices, boundary matrices and Hodge Laplacians"
    )
    flow: str | None = define_option(
        None, "table of (from, to, amount) to split into its Hodge parts"
    )
