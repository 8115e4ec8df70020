"""Records of the labels used to select an embedding, so that it is never tested on them.

A run directory records them in its summary and its `labels` table. Each Parquet file records
them in the metadata that pandas reads into `DataFrame.attrs`.
"""

import json
import posixpath
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from graphsep_spark.io.files import is_path
from graphsep_spark.runtime.spark_session import is_spark_frame
from graphsep_spark.settings.reading import split_feature_sources
from graphsep_spark.storage.files import path_exists
from graphsep_spark.storage.manifest import PublishedDirectory
from graphsep_spark.storage.store import PANDAS_ATTRS_KEY, DirectoryStore, Store, get_pandas_attrs
from graphsep_spark.storage.urls import resolve_url, to_absolute_url

SEEN_LABELS_KEY = "graphsep_labels_seen"
MAX_LISTED_NODES = 50_000  # above this, the metadata marks every node's label as seen


@dataclass(frozen=True)
class SeenLabels:
    """The labels that were used to select an embedding."""

    table: pa.Table | None  # `node`, and `label` if known. None stands for every node.
    f1: float | None = None  # the held-out score of the run that selected it


def build_provenance_metadata(node_ids: pa.Array) -> dict[bytes, str]:
    """Return schema metadata that marks the labels of `node_ids` as seen."""
    id_list = node_ids.to_pylist() if len(node_ids) <= MAX_LISTED_NODES else None
    # The list is nested as one string, because pandas deep-copies `attrs` in every operation.
    return {PANDAS_ATTRS_KEY: json.dumps({SEEN_LABELS_KEY: json.dumps(id_list)})}


def read_seen_labels(source: Any) -> SeenLabels | None:
    """Return the labels used to select the vectors in `source`, or None if not recorded."""
    if (parts := split_feature_sources(source))[1:]:
        return read_seen_labels(parts[0][0]) or read_seen_labels(parts[1][0])
    if hasattr(source, "summary") and hasattr(source, "store"):
        return _read_from_run(source.summary, source.store)
    if is_spark_frame(source):
        for field in source.schema:  # a catalog table written with `--table-prefix`
            if SEEN_LABELS_KEY in field.metadata:
                return _read_from_attrs(field.metadata)
        source = next(iter(source.inputFiles()), None)
    if not is_path(source):
        attrs = get_pandas_attrs(source.schema) if isinstance(source, pa.Table) else None
        return _read_from_attrs(attrs or getattr(source, "attrs", {}))
    url = to_absolute_url(source)
    directory, name = posixpath.split(url)
    summary = (
        PublishedDirectory(directory).read_summary() if name.startswith("embedding.") else None
    )
    if summary and any(name in record["files"] for record in summary["commands"].values()):
        return _read_from_run(summary, DirectoryStore(directory))
    fs, path = resolve_url(url)
    files = [path] if fs.isfile(path) else fs.find(path) if path_exists(url) else []
    for file in [file for file in files if file.endswith(".parquet")][:1]:
        with fs.open(file) as stream, suppress(pa.ArrowException):  # reported by the reader
            return _read_from_attrs(get_pandas_attrs(pq.read_schema(stream)))
    return None


def _read_from_run(summary: dict[str, Any], store: Store) -> SeenLabels | None:
    if not summary.get("embedding", {}).get("chosen_with_labels"):
        return None
    f1 = summary.get("evaluation", {}).get("linear_svm", {}).get("f1")
    return SeenLabels(store.get_table("labels"), f1)


def _read_from_attrs(attrs: dict[str, Any]) -> SeenLabels | None:
    if SEEN_LABELS_KEY not in attrs:
        return None
    node_ids = json.loads(attrs[SEEN_LABELS_KEY])
    return SeenLabels(None if node_ids is None else pa.table({"node": node_ids}))
