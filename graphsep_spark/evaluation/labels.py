"""Load a command's labels and match them to the embedded nodes."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.io.nodes.labels import Labels, read_labels
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import DroppedRows, SummaryEntries, SummaryRecord

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedLabels:
    """Labels, with the reader's notes on their format and dropped rows."""

    labels: Labels
    notes: dict[str, Any]
    retained_rows: pa.Table | None = None  # of an update: all known labels, matched or not

    def get_summary_records(self, section: str = "labels") -> list[SummaryRecord]:
        """Return the reader's notes and dropped rows as summary records."""
        return [SummaryEntries(section, self.notes), DroppedRows(self.notes["dropped"], "label")]

    def restrict_to_nodes(self, node_mask: np.ndarray | None) -> "LoadedLabels":
        """Return the labels of the largest component's `node_mask`. None keeps all nodes."""
        if node_mask is None:
            return self
        label_matrix = self.labels.label_matrix[np.flatnonzero(node_mask)]
        dropped_counts = {
            "node outside the largest component": self.labels.label_matrix.nnz - label_matrix.nnz
        }
        notes = self.notes | {"dropped": self.notes["dropped"] | dropped_counts}
        return replace(self, labels=replace(self.labels, label_matrix=label_matrix), notes=notes)

    def build_table(self, ids: pa.Array) -> pa.Table:
        """Return the table `labels`, with one (`node`, `label`) row per assignment."""
        if self.retained_rows is not None:
            return self.retained_rows
        nodes, classes = self.labels.label_matrix.nonzero()
        names = pa.array(self.labels.classes, pa.string())
        return pa.table({"node": ids.take(nodes), "label": names.take(classes)})


def load_labels(
    resources: Resources,
    source: Any,
    ids: pa.Array,
    settings: ReadingSettings,
    **reader_options: Any,
) -> LoadedLabels:
    """Read labels from a file, object, Spark table or callable, and match them to `ids`."""
    if callable(source):  # an update merges several sources
        return source(resources, ids, settings)
    if isinstance(source, str) and (spark := find_source_session(source)):
        source = spark.table(source)
    with resources.time_step("read labels"):
        labels, notes = read_labels(source, ids, settings, **reader_options)
    log.info("Read the labels as %s", notes["read_as"])
    return LoadedLabels(labels, notes)
