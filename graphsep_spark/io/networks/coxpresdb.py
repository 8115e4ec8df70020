"""COXPRESdb downloads: one file per gene, named by its id, that scores every other gene."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.files import MAX_LINE_BYTES, InputFile, check_size
from graphsep_spark.io.networks.source import EdgeReader, EdgeSource
from graphsep_spark.io.tables.batch import RowBatch
from graphsep_spark.io.tables.layout import TextLayout, TextOptions
from graphsep_spark.io.tables.text import TextPartition, TextTable
from graphsep_spark.settings.reading import ReadingSettings

DEFAULT_MIN_Z_SCORE = 3.0
_GENES_PER_PARTITION = 256
_MAX_Z_SCORE = 100  # larger values are ranks


def _parse_gene_id(path: str) -> str | None:
    return name if (name := path.rsplit("/", 1)[-1]).isdecimal() else None


def is_coxpresdb(files: list[InputFile]) -> bool:
    names = files[0].data_entries or [file.path for file in files]
    return 2 * sum(map(bool, map(_parse_gene_id, names))) > len(names) > 1


def _iter_gene_files(files: list[InputFile], file_range: slice) -> Iterator[InputFile]:
    if not files[0].data_entries:
        yield from files[file_range]
        return
    for path, stream in islice(files[0].iter_archive_entries(), file_range.start, file_range.stop):
        name, content = f"{files[0].name}/{path}", stream.read(MAX_LINE_BYTES + 1)
        check_size(name, len(content), MAX_LINE_BYTES)
        yield replace(files[0], path=path, name=name, size=0, content=content)


def _detect_score_type(rows: RowBatch) -> str | None:
    """Infer the score type: files are sorted by strength, so z-scores fall and ranks rise."""
    scores = rows.parse_numbers("weight").to_numpy(zero_copy_only=False)
    steps = np.diff(scores)
    if scores.min() >= 0 and (scores.max() > _MAX_Z_SCORE or (steps.any() and steps.min() >= 0)):
        return "mutual rank"
    return "z-score" if scores.min() < 0 or (steps.any() and steps.max() <= 0) else None


def _iter_gene_rows(
    files: list[InputFile], layout: TextLayout, score: str, span: slice, dropped: Counter[str]
) -> Iterator[RowBatch]:
    columns = {"dst": 0, "weight": 2 if score == "correlation" else 1}
    for file in _iter_gene_files(files, span):
        if not (gene := _parse_gene_id(file.path)):
            dropped["files that are not named by a gene"] += 1
            continue
        for rows in TextPartition(file, layout, columns)(dropped):
            detected = _detect_score_type(rows) if score in ("z-score", "mutual rank") else None
            if detected not in (None, score):
                raise InputError(f"{file.name} contains a {detected}, but other files a {score}.")
            sources = {"src": pa.repeat(gene, len(rows["dst"]))}
            yield RowBatch(sources | rows.columns, rows.format_location)


def read_coxpresdb(
    files: list[InputFile], settings: ReadingSettings, with_weights: bool
) -> EdgeSource:
    """Open a directory or archive of per-gene files as thresholded, undirected edges."""
    gene_files = (
        file for file in _iter_gene_files(files, slice(None)) if _parse_gene_id(file.path)
    )
    if not (first_files := list(islice(gene_files, 1))):
        raise InputError(f"{files[0].name} is not from COXPRESdb, which names files by gene id.")
    table = TextTable(first_files, TextOptions(header=False))
    table.require_rows("a gene and its score", "edges")
    is_legacy = len(table.column_names) > 2  # it has a mutual rank and a correlation
    if settings.weight_column not in (None, "correlation" if is_legacy else None):
        raise InputError("COXPRESdb's only --weight-column is `correlation`, in its older files.")
    iter_rows = partial(_iter_gene_rows, files, table.layout)
    scores = filter(None, map(_detect_score_type, iter_rows("", slice(20), Counter())))
    score = settings.weight_column or ("mutual rank" if is_legacy else next(scores, "score"))
    if score == "z-score" and not settings.has_weight_bounds:
        settings = replace(settings, min_weight=DEFAULT_MIN_Z_SCORE)
    if not settings.has_weight_bounds or (score == "mutual rank" and settings.max_weight is None):
        raise table.build_error(
            f"contains {score}s, not z-scores. Pass the highest rank to keep, such as "
            "--max-weight 100, or --min-weight if higher is stronger."
        )
    if settings.weighted and score == "mutual rank":
        raise table.build_error("contains mutual ranks, but --weighted requires strengths.")
    entries = files[0].iter_archive_entries() if files[0].container == "zip" else files
    starts = range(0, sum(1 for _ in entries), _GENES_PER_PARTITION)  # a tar is one partition
    spans = [slice(k, None if k == starts[-1] else k + _GENES_PER_PARTITION) for k in starts]
    table.column_names, table.summary = ["partner", score, "file name"], {"format": "coxpresdb"}
    reader = EdgeReader([pa.string()], settings, with_weights)
    source = reader.read_edges(table, {"src": 2, "dst": 0, "weight": 1}, score=score)
    partitions = [partial(reader, partial(iter_rows, score, span)) for span in spans]
    return replace(source, partitions=partitions).declare_direction(False)
