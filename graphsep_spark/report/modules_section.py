"""Report section for modules and their enriched terms."""

from graphsep_spark.report.section import (
    Bar,
    Block,
    KeyValues,
    Section,
    Summary,
    TableBlock,
    TableReader,
)

MAX_MODULE_ROWS = 300
COVERAGE_DESCRIPTIONS = {
    "enriched_modules": "Modules with an enriched term",
    "gene_coverage": "Gene coverage: annotated genes that hold a term enriched in their module",
    "functional_coverage": "Functional coverage: terms that are enriched in some module",
}


def build_modules_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the modules section, or return None if the run has no modules."""
    modules = summary.get("modules")
    if not modules:
        return None
    shuffled = modules["shuffled"]
    coverage_rows = [
        (
            description,
            Bar(f"{modules[key]:.1%}", modules[key]),
            f"{shuffled[key]:.1%}",
        )
        for key, description in COVERAGE_DESCRIPTIONS.items()
    ]
    blocks: list[Block] = [
        "A module is a cluster of nodes, such as genes, with similar vectors; clustering does not "
        "use the labels. A term is enriched in a module if more of the module's genes hold it "
        f"than chance allows, at a false discovery rate of {100 * modules['fdr']:g}%.",
        KeyValues(
            {
                "modules": modules["count"],
                "annotated genes": modules["annotated_genes"],
                "terms tested": modules["terms"],
                "enrichments": modules["enrichments"],
            }
        ),
        TableBlock(["Share of", "Found", "Shuffled labels"], coverage_rows),
    ]
    if modules["enrichments"]:
        blocks += _build_top_modules_table(read_table)
    enriched_count = round(modules["enriched_modules"] * modules["count"])
    headline = (
        f"{enriched_count:,} of {modules['count']:,} modules have an enriched term, and those "
        f"terms cover {modules['gene_coverage']:.0%} of the annotated genes "
        f"({shuffled['gene_coverage']:.0%} with shuffled labels)."
    )
    return Section("Modules", blocks, headline)


def _build_top_modules_table(read_table: TableReader) -> list[Block]:
    """Return a table of the most significant modules, if `module_summary` is stored."""
    if (all_modules := read_table("module_summary")) is None:
        return []
    rows = [
        (
            row["module"],
            row["nodes"],
            row["enriched_terms"],
            _format_term(row["top_term"], row["top_description"]),
            f"{row['top_hits'] / row['annotated']:.0%}",
            row["top_q_value"],
        )
        for row in all_modules.sort_by("top_q_value").slice(0, MAX_MODULE_ROWS).to_pylist()
        if row["enriched_terms"]
    ]
    headers = ["Module", "Nodes", "Enriched terms", "Best term", "Held by", "q-value"]
    caption = (
        "The most significant modules, with the share of their annotated genes that hold the best "
        "term. All are in the table module_summary."
    )
    return [TableBlock(headers, rows, caption)]


def _format_term(term: str, description: str) -> str:
    return f"{description} ({term})" if description else term
