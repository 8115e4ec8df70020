"""Settings of the input readers."""

import os
from dataclasses import dataclass, replace
from typing import Any, Literal

from graphsep_spark.settings.option import define_option

NetworkFormat = Literal[
    "auto", "table", "matrix", "adjlist", "sif", "snap", "konect", "metis", "dimacs", "mtx", "npz",
    "graphml", "gexf", "gml", "pajek", "leda", "kgx", "neo4j", "biogrid", "mitab", "string",
    "coxpresdb", "mat", "json", "cx2",
]  # fmt: skip
EdgeDirection = Literal["any", "out", "in"]  # which incident edges, in a directed graph


class UnusedInputWarning(UserWarning):
    """The network has direction or weights, and the run does not use them."""


@dataclass(frozen=True, kw_only=True)
class TextSettings:
    """Decoding of any text file."""

    comments: str | None = define_option(
        None, "characters that start a comment line (default: # and %, except in ids like #tag)"
    )
    encoding: str = define_option("utf-8", "encoding of text files, such as utf-16 or cp1252")
    decimal: Literal["point", "comma"] | None = define_option(
        None, "decimal mark, for numbers such as 1,234 that can be read in two ways"
    )


@dataclass(frozen=True, kw_only=True)
class FileSettings(TextSettings):
    """Parsing and filtering of the network file."""

    format: NetworkFormat = define_option(
        "auto", "format of the network (default: from its content)"
    )
    sheet: str | None = define_option(None, "sheet of a workbook that holds the network")
    header: bool | None = define_option(
        None, "whether the first row names the columns (default: detect)"
    )
    separator: Literal["tab", "comma", "semicolon", "pipe", "space", "::"] | None = define_option(
        None, "what separates the columns of the network file (default: detect)"
    )
    skip_rows: int = define_option(0, "lines to skip at the top of the network file", ge=0)
    columns: tuple[str, ...] | None = define_option(
        None, "columns of the network file to read, by name or by number from 1, such as 2,3"
    )
    weight_column: str | None = define_option(
        None, "column or edge attribute that holds the weights"
    )
    min_weight: float | None = define_option(
        None, "keep edges of at least this weight (default: STRING 400, COXPRESdb 3, else all)"
    )
    max_weight: float | None = define_option(
        None, "keep edges of at most this weight, such as a mutual rank or a p-value"
    )
    node_attribute: str | None = define_option(
        None, "attribute that names the nodes (default: a label, or GraphML's and GEXF's id)"
    )
    directed: bool | None = define_option(
        None, "whether an edge goes from its first node to its second (default: no, and warn)"
    )
    weighted: bool | None = define_option(
        None, "whether to use the edges' weights, higher being stronger (default: no, and warn)"
    )
    bipartite: bool | None = define_option(
        None, "whether the two columns are separate sets of ids (default: no, or ask if in doubt)"
    )
    numeric_ids: bool | None = define_option(
        None, "whether 2.0 and 2 are one node (default: ask if the file has both spellings)"
    )
    drop_incomplete_rows: bool = define_option(
        False, "drop and count the edge rows that lack a node id, instead of stopping"
    )
    network_column: str | None = define_option(
        None, "column of the edge table that names each row's network, by name or by number from 1"
    )
    date_format: str | None = define_option(None, "how dates are written, in strptime's codes")

    biogrid_id: Literal["entrez", "symbol", "systematic", "biogrid"] = define_option(
        "entrez", "which BioGRID column names the genes"
    )
    interactions: Literal["physical", "genetic", "all"] = define_option(
        "physical", "which BioGRID interactions to keep"
    )
    organism: int | None = define_option(
        None, "NCBI taxon to keep from BioGRID (default: the commonest in the file)", ge=1
    )

    @property
    def has_weight_bounds(self) -> bool:
        return self.min_weight is not None or self.max_weight is not None


@dataclass(frozen=True, kw_only=True)
class LabelSettings:
    """Parsing and filtering of labels and annotations."""

    label_format: Literal["auto", "table", "gaf", "gene2go", "gmt", "reactome", "kegg"] = (
        define_option("auto", "format of the labels (default: from their content)")
    )
    label_header: bool | None = define_option(
        None, "whether the first row of the labels names the columns (default: detect)"
    )
    label_columns: tuple[str, ...] | None = define_option(
        None, "node and label columns of a label table, by name or by number from 1"
    )
    label_side: Literal["left", "right"] | None = define_option(
        None, "side of a bipartite network that the labels' and the split's plain ids are on"
    )
    label_separator: str | None = define_option(None, "what separates several labels in one cell")
    label_sheet: str | None = define_option(None, "sheet of a workbook that holds the labels")
    missing_labels: tuple[str, ...] | None = define_option(
        None, "values that mean no label (default: -1, NA and the like, unless they are classes)"
    )
    merge_labels: bool | None = define_option(
        None, "whether labels that differ only in case or spacing are one class (default: ask)"
    )
    evidence: tuple[str, ...] | None = define_option(
        None, "evidence codes to keep, or 'experimental'; overrides --exclude-evidence"
    )
    exclude_evidence: tuple[str, ...] = define_option(
        ("ND",), "evidence codes to drop, such as ND,IEA"
    )
    aspect: Literal["process", "function", "component", "all"] = define_option(
        "process", "which branch of the Gene Ontology to keep from a GAF file"
    )
    obo: str | None = define_option(
        None, "ontology along whose is_a and part_of links labels propagate"
    )
    id_map: str | None = define_option(None, "table that pairs the labels' ids with the network's")
    term_names: str | None = define_option(None, "table of terms and their names")
    min_term_size: int | None = define_option(
        None, "drop terms of fewer nodes (default: 5 among over 200 overlapping terms)", ge=1
    )
    max_term_size: int | None = define_option(
        None, "drop terms of more nodes (default: 500 among over 200 overlapping terms)", ge=1
    )


@dataclass(frozen=True, kw_only=True)
class AttributeSettings:
    """Selection and typing of the columns of `--features`."""

    feature_columns: tuple[str, ...] | None = define_option(
        None, "columns of --features to use, by name or by number from 1 (default: all)"
    )
    categorical_columns: tuple[str, ...] | None = define_option(
        None, "columns of --features to read as categories, such as integer codes"
    )
    feature_side: Literal["left", "right"] | None = define_option(
        None, "side of a bipartite network that the ids of --features are on (default: detect)"
    )


@dataclass(frozen=True, kw_only=True)
class NameSettings:
    """Display names of the nodes."""

    names: Any = define_option(
        None, "table of node ids and names, or a GAF, BioGRID or STRING alias file"
    )


@dataclass(frozen=True, kw_only=True)
class ReadingSettings(AttributeSettings, NameSettings, LabelSettings, FileSettings):
    """All settings that a reader may use."""


def split_feature_sources(
    source: Any, settings: ReadingSettings | None = None
) -> list[tuple[Any, ReadingSettings]]:
    """Return each table of `--features` with the settings that apply to it.

    `source` is one table, or one per side of a bipartite graph: `LEFT,RIGHT`, or a tuple. A column
    choice that is written `left:NAME` or `right:NAME` then applies to that side only.
    """
    settings = settings or ReadingSettings()
    is_text_pair = isinstance(source, str) and source.count(",") == 1 != source.count("://")
    if is_text_pair and not os.path.exists(source):
        source = tuple(source.split(","))
    if not (isinstance(source, tuple) and len(source) == 2):
        return [(source, settings)]
    parts = []
    for part, side, other_side in zip(source, ("left", "right"), ("right", "left"), strict=True):
        changes: dict[str, Any] = {"feature_side": side}
        for name in ("feature_columns", "categorical_columns"):
            choices = [
                c for c in getattr(settings, name) or () if not c.startswith(f"{other_side}:")
            ]
            changes[name] = tuple(choice.removeprefix(f"{side}:") for choice in choices) or None
        parts.append((part, replace(settings, **changes)))
    return parts
