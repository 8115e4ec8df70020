"""Settings of `graphsep modules`."""

from dataclasses import dataclass

from graphsep_spark.errors import InputError
from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class ModuleSettings:
    """Clustering and enrichment options."""

    modules: int | None = define_option(None, "number of modules (default: sqrt(n/2))", ge=2)
    fdr: float = define_option(0.05, "false discovery rate at which a term is enriched", gt=0, lt=1)
    shuffles: int = define_option(10, "label permutations for the chance baseline", ge=1)
    candidates_per_gene: int = define_option(5, "maximum suggested annotations per gene", ge=1)

    def check_module_count(self, node_count: int) -> None:
        """Raise InputError if `modules` exceeds `node_count`."""
        if self.modules and self.modules > node_count:
            raise InputError(
                f"Cannot split {node_count:,} nodes into {self.modules:,} modules. Lower --modules."
            )
