"""Build and write the module tables, keyed by the input's node ids and terms."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.analyses.modules.analysis import ModuleAnalysis
from graphsep_spark.analyses.modules.candidates import find_candidate_annotations
from graphsep_spark.analyses.modules.enrichment import Enrichment
from graphsep_spark.io.exports import MAX_SPREADSHEET_ROWS, encode_spreadsheet_csv, iter_graphml
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryEntries


def write_module_tables(output: Output, tables: dict[str, pa.Table]) -> SummaryEntries:
    """Write each table as Parquet, and as CSV if it fits a spreadsheet; and the GraphML."""
    too_long = [name for name, table in tables.items() if len(table) > MAX_SPREADSHEET_ROWS]
    for name, table in tables.items():
        output.write_table(name, table)
        if name not in too_long:
            output.write_file(
                f"{name}.csv", map(encode_spreadsheet_csv, [output.names.add_columns(table)])
            )
    if "module_edges" in tables:
        output.write_file(
            "modules.graphml",
            iter_graphml(_build_node_attributes(output, tables), tables["module_edges"]),
        )
    return SummaryEntries("modules", {"too_long_for_csv": too_long} if too_long else {})


def _build_node_attributes(output: Output, tables: dict[str, pa.Table]) -> pa.Table:
    """Return `modules` with each node's name, candidate terms and their lowest q-value."""
    nodes = tables["modules"]
    aggregations = [("term", "list"), ("q_value", "min")]
    candidates = tables["candidates"].group_by("node", use_threads=False).aggregate(aggregations)
    rows = pc.index_in(nodes["node"], candidates["node"].combine_chunks())
    columns = {
        "name": pc.coalesce(output.names.get_names(nodes["node"]), nodes["node"].cast(pa.string())),
        "candidate_terms": pc.binary_join(candidates["term_list"], "|").take(rows),
        "candidate_q_value": candidates["q_value_min"].take(rows),
    }
    return pa.table({name: nodes[name] for name in nodes.column_names} | columns)


def build_module_tables(
    ids: pa.Array, labels: Labels, analysis: ModuleAnalysis, candidates_per_gene: int
) -> dict[str, pa.Table]:
    """Build `modules` (one row per node), `module_summary`, `enrichment` and `candidates`."""
    enrichment = _build_enrichment_table(analysis.enrichment, labels)
    summary = _build_module_summary(analysis, labels, enrichment)
    node_table = summary.select(["module", "top_term", "top_description"]).take(
        analysis.node_modules
    )
    genes, rows = find_candidate_annotations(
        analysis.node_modules, labels.label_matrix, analysis.enrichment, candidates_per_gene
    )
    columns = ["module", "term", "description", "hits", "module_genes", "q_value"]
    candidates = enrichment.select(columns).take(rows).add_column(0, "node", ids.take(genes))
    candidates = candidates.append_column("annotated", pa.array(labels.is_labeled[genes]))
    return {
        "modules": node_table.add_column(0, "node", ids),
        "module_summary": summary,
        "enrichment": enrichment,
        "candidates": candidates.sort_by("q_value"),
    }


def _build_enrichment_table(enrichment: Enrichment, labels: Labels) -> pa.Table:
    descriptions = labels.descriptions or [""] * len(labels.classes)
    expected_hits = enrichment.module_genes * enrichment.term_genes / enrichment.background_size
    return pa.table(
        {
            "module": enrichment.module,
            "term": pa.array(labels.classes, pa.string()).take(enrichment.term),
            "description": pa.array(descriptions, pa.string()).take(enrichment.term),
            "hits": enrichment.hits,
            "module_genes": enrichment.module_genes,
            "term_genes": enrichment.term_genes,
            "fold_enrichment": enrichment.hits / expected_hits,
            "p_value": enrichment.p_value,
            "q_value": enrichment.q_value,
        }
    )


def _build_module_summary(
    analysis: ModuleAnalysis, labels: Labels, enrichment: pa.Table
) -> pa.Table:
    """Build a table of each module's size and most significant term."""
    sizes = np.bincount(analysis.node_modules)
    term_counts = np.bincount(analysis.enrichment.module, minlength=len(sizes))
    # A module's rows of `enrichment` are consecutive, and start with its best term.
    top_terms = enrichment.take(
        pa.array(np.cumsum(term_counts) - term_counts, mask=term_counts == 0)
    )
    return pa.table(
        {
            "module": np.arange(len(sizes)),
            "nodes": sizes,
            "annotated": np.bincount(
                analysis.node_modules[labels.is_labeled], minlength=len(sizes)
            ),
            "enriched_terms": term_counts,
            "top_term": top_terms["term"],
            "top_description": top_terms["description"],
            "top_hits": top_terms["hits"],
            "top_q_value": top_terms["q_value"],
        }
    )


def build_edge_table(
    ids: pa.Array, node_modules: np.ndarray, endpoints: Sequence[np.ndarray]
) -> pa.Table:
    """Build a table of `source`, `target` and `module`, which is null between modules."""
    source, target = endpoints
    module = pa.array(node_modules[source], mask=node_modules[source] != node_modules[target])
    edges = pa.table({"source": ids.take(source), "target": ids.take(target), "module": module})
    return edges.sort_by("module")
