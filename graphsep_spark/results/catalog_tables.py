"""Export of a run directory's tables to Spark's catalog (`--table-prefix`)."""

import logging
import re
from dataclasses import dataclass, replace
from typing import Any

from graphsep_spark.embedding.provenance import SEEN_LABELS_KEY
from graphsep_spark.embedding.update.saved_model import MODEL_TABLES
from graphsep_spark.errors import InputError
from graphsep_spark.results.result import Result
from graphsep_spark.storage.files import compute_digest
from graphsep_spark.storage.store import get_pandas_attrs

log = logging.getLogger(__name__)
TABLE_PREFIX_PATTERN = re.compile(r"((?:\w+|`[^`]+`)(?:\.(?:\w+|`[^`]+`))?)\.(\w+)")
INTERNAL_TABLES = {*MODEL_TABLES, "displaced", "link_graph", "link_model"}
OWNERSHIP_KEY = "graphsep"  # in the first column's metadata, committed with the rows


@dataclass(frozen=True)
class CatalogTables:
    """The tables `SCHEMA.STEM_*`. Tables that no run wrote under this prefix are never modified."""

    spark: Any
    schema: str
    stem: str

    @classmethod
    def from_prefix(cls, spark: Any, prefix: str) -> "CatalogTables":
        if not (match := TABLE_PREFIX_PATTERN.fullmatch(prefix)):
            raise InputError(
                f"--table-prefix must be SCHEMA.NAME or CATALOG.SCHEMA.NAME, got {prefix}."
            )
        if not spark.catalog.databaseExists(match[1]):
            raise InputError(f"--table-prefix names the schema {match[1]}, which does not exist.")
        return cls(spark, match[1], match[2].lower())

    def sync_tables(self, result: Result) -> None:
        """Create, replace and drop tables to match `result`, skipping unchanged ones."""
        store: Any = result.store
        existing_tags, directory_digest = self._read_ownership_tags(), compute_digest(store.url)
        exported_names = [name for name in result.tables if name not in INTERNAL_TABLES]
        for name in exported_names:
            if name in existing_tags and existing_tags[name].get("stem") != self.stem:
                raise InputError(
                    f"The table {self._qualify_name(name)} was not created by graphsep, so no"
                    " table was written. The run folder has the results. Use another"
                    " --table-prefix."
                )
        for name in exported_names:
            content_digest = compute_digest(store.checksums[f"{name}.parquet"])
            tag = {
                "stem": self.stem,
                "name": name,
                "folder": directory_digest,
                "content": content_digest,
            }
            if existing_tags.get(name) != tag:
                self._replace_table(name, result, tag)
        for name, tag in existing_tags.items():
            is_managed = {
                "stem": self.stem,
                "name": name,
                "folder": directory_digest,
            }.items() <= tag.items()
            if is_managed and name not in exported_names:
                self.spark.sql(f"DROP TABLE {self._qualify_name(name)}")
                log.info(
                    "Dropped the obsolete table %s",
                    self._qualify_name(name),
                )

    def _replace_table(self, name: str, result: Result, tag: dict[str, str]) -> None:
        frame, metadata = replace(result, spark=self.spark)[name], {OWNERSHIP_KEY: tag}
        if name == "embedding" and result.summary.get(name, {}).get("chosen_with_labels"):
            metadata |= get_pandas_attrs(next(result.iter_parts(name)).schema) or {
                SEEN_LABELS_KEY: "null"
            }
        # Delta rejects spaces in column names, and Hive rejects more characters.
        frame = frame.toDF(*(re.sub(r"\W+", "_", column) for column in frame.columns))
        tagged_frame = frame.withMetadata(frame.columns[0], metadata)
        tagged_frame.write.saveAsTable(
            self._qualify_name(name), mode="overwrite", overwriteSchema=True
        )
        log.info("Wrote the table %s", self._qualify_name(name))

    def _read_ownership_tags(self) -> dict[str, dict[str, str]]:
        """Return the ownership tag of each table with this prefix; empty for user tables."""
        rows = self.spark.sql(f"SHOW TABLES IN {self.schema} LIKE '{self.stem}_*'").collect()
        names = (row.tableName[len(self.stem) + 1 :] for row in rows if not row.isTemporary)
        return {
            name: self.spark.table(self._qualify_name(name))
            .schema[0]
            .metadata.get(OWNERSHIP_KEY, {})
            for name in names
            if re.fullmatch(r"\w+", name)
        }

    def _qualify_name(self, name: str) -> str:
        return f"{self.schema}.{self.stem}_{name}"
