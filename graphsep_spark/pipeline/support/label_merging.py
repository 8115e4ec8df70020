"""Merge a previous run's labels with new labels, on the nodes of the current graph."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.evaluation.labels import LoadedLabels, load_labels
from graphsep_spark.io.nodes.labels import NodeTargets, read_targets
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.results.result import Result
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import ReadingSettings

# The stored table `labels` is already clean: no value is split, merged or treated as missing.
VERBATIM_READING_SETTINGS = ReadingSettings(
    label_columns=("node", "label"), label_separator="\0", missing_labels=(), merge_labels=False
)


@dataclass(frozen=True)
class MergedLabelSource:
    """Callable label source. A new class replaces a node's class; new terms are added."""

    previous_run: Result
    new_labels: Any

    def __call__(
        self, resources: Resources, ids: pa.Array, settings: ReadingSettings
    ) -> LoadedLabels:
        """Return the stored and new labels, merged and matched to `ids`.

        The result retains the labels of absent nodes and of terms outside the size limits, because
        a later graph may have those nodes again.
        """
        if (stored_rows := self.previous_run.table("labels")) is None:
            return load_labels(resources, self.new_labels, ids, settings)
        rows, term_names = _cast_ids_to_text(stored_rows), self._read_term_names()
        dropped_counts = Counter[str]()
        if self.new_labels is not None:
            # The new labels alone may have one class, or terms below min_term_size.
            added = load_labels(
                resources,
                self.new_labels,
                ids,
                replace(settings, min_term_size=1),
                min_class_count=1,
                allow_numeric=True,
                known_classes=pc.unique(rows["label"]).to_pylist(),
            )
            term_names |= zip(added.labels.classes, added.labels.descriptions or (), strict=False)
            dropped_counts.update(added.notes["dropped"])
            rows = _merge_rows(rows, _cast_ids_to_text(added.build_table(ids)), dropped_counts)
        verbatim_settings = replace(
            VERBATIM_READING_SETTINGS,
            min_term_size=settings.min_term_size,
            max_term_size=settings.max_term_size,
        )
        merged = load_labels(resources, rows, ids, verbatim_settings, allow_numeric=True)
        descriptions = [term_names.get(label, "") for label in merged.labels.classes]
        dropped_counts.update(merged.notes["dropped"])
        labels = replace(merged.labels, descriptions=descriptions if any(descriptions) else None)
        notes = merged.notes | {"dropped": dict(+dropped_counts)}
        return LoadedLabels(labels, notes, _restore_id_type(rows, ids.type))

    def read_targets(
        self, ids: pa.Array, settings: ReadingSettings
    ) -> tuple[NodeTargets, dict[str, Any], pa.Table]:
        """Return the merged numeric targets of `ids`, their summary, and the rows to retain."""
        rows, dropped_counts = _cast_ids_to_text(self.previous_run.table("labels")), Counter[str]()
        if self.new_labels is not None:
            added, summary = read_targets(self.new_labels, ids, settings)
            dropped_counts.update(summary["dropped"])
            new_rows = _cast_ids_to_text(build_target_table(added, ids))
            rows = _merge_rows(rows, new_rows, dropped_counts)
        targets, summary = read_targets(rows, ids, VERBATIM_READING_SETTINGS)
        summary["dropped"] = dict(dropped_counts + Counter(summary["dropped"]))
        return targets, summary, _restore_id_type(rows, ids.type)

    def _read_term_names(self) -> dict[str, str]:
        """Return the term descriptions recorded in the previous run's table `ranked`."""
        if "ranked" not in self.previous_run.tables:
            return {}
        groups = (
            part.group_by(["label", "name"]) for part in self.previous_run.iter_parts("ranked")
        )
        rows = (row for group in groups for row in group.aggregate([]).to_pylist())
        return {row["label"]: row["name"] for row in rows if row["name"] != row["label"]}


def build_target_table(targets: NodeTargets, ids: pa.Array) -> pa.Table:
    """Return the rows of the table `labels`, with each numeric target as text."""
    nodes = np.flatnonzero(~np.isnan(targets.values))
    texts = pa.array(targets.values[nodes]).cast(pa.string())
    return pa.table({"node": ids.take(nodes), "label": texts})


def _merge_rows(rows: pa.Table, new_rows: pa.Table, dropped_counts: Counter[str]) -> pa.Table:
    """Add `new_rows`. If each node has one label in `rows`, a node's new label replaces it."""
    is_single_label = pc.count_distinct(rows["node"]).as_py() == len(rows)
    rows = rows.join(new_rows, ["node", "label"], join_type="left anti")
    if is_single_label:
        unchanged_rows = rows.join(new_rows, "node", join_type="left anti")
        dropped_counts["replaced by a new one"] = len(rows) - len(unchanged_rows)
        rows = unchanged_rows
    return pa.concat_tables([rows, new_rows])


def _restore_id_type(rows: pa.Table, id_type: pa.DataType) -> pa.Table:
    """Cast the text ids to `id_type`, unless that would change or lose one."""
    with suppress(pa.ArrowInvalid):
        typed_rows = rows.set_column(0, "node", rows["node"].cast(id_type))
        if _cast_ids_to_text(typed_rows).equals(rows):
            return typed_rows
    return rows


def _cast_ids_to_text(labels: pa.Table) -> pa.Table:
    return pa.table({"node": cast_to_string(labels["node"]), "label": labels["label"]})
