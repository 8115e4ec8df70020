"""The tables and files that a command has written but not yet published."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from graphsep_spark.storage.files import write_atomically
from graphsep_spark.storage.node_names import NodeNames
from graphsep_spark.storage.store import Store

# Tables that people read, which get the names of their nodes. Others can be joined with `names`.
NAMED_TABLES = {
    "arrivals", "candidates", "gcn_predictions", "links", "module_edges", "modules", "movement",
    "priorities", "priority_reasons", "reach", "scores",
}  # fmt: skip


@dataclass
class Output:
    """Staging area for a command's tables and exported files."""

    create_store: Callable[[], Store]  # lazy, because the location depends on the engine and size
    directory_url: str | None  # the store's URL; None without a run directory
    files: set[str] = field(default_factory=set)
    names: NodeNames = field(default_factory=NodeNames)

    @cached_property
    def store(self) -> Store:
        return self.create_store()

    def register_table(self, table_name: str) -> Store:
        """Register a table, and return the store to which tasks write its parts."""
        self.files.add(f"{table_name}.parquet")
        return self.store

    def write_table(self, name: str, table: pa.Table) -> None:
        table = self.names.add_columns(table) if name in NAMED_TABLES else table
        self.register_table(name).put_table(name, table)

    def write_file(self, name: str, chunks: Iterable[bytes]) -> None:
        """Write an exported file. Does nothing if the command has no run directory."""
        if self.directory_url:
            self.files.add(name)
            with write_atomically(f"{self.directory_url}/{name}") as file:
                for chunk in chunks:
                    file.write(chunk)
