"""Report section that lists the files of a run directory."""

from graphsep_spark.report.section import Section, Summary, TableBlock, TableReader

# The most commonly used tables, in display order.
FILE_DESCRIPTIONS = {
    "ranked": "each node's likeliest new labels, with names and probabilities",
    "predictions": "the labels that the model gives to nodes that have none",
    "reasons": "each node's best labels, split by group of features; graphsep explain reads it",
    "classes": "each class's precision, recall and F1, and what marks it",
    "priorities": "the ranked candidates of each seed set",
    "priority_reasons": "the first candidates' scores by feature group; graphsep explain reads it",
    "seed_sets": "each seed set's size, p-value and recall",
    "links": "the likeliest missing edges",
    "node_links": "each node's likeliest missing edges",
    "recommendations": "each user's best items, with plain ids",
    "embedding": "a vector for each node",
    "similar": "each node's nearest neighbours",
    "orbits": "each node's orbit counts",
    "modules": "each node's module",
    "enrichment": "the terms that are enriched in each module",
    "labels": "your labels, as they were matched to the nodes",
    "names": "each node's name",
    "left_out": "the nodes outside the largest component",
}


def build_files_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section that describes the run's output files."""
    file_names = sorted(
        file for command in summary.get("commands", {}).values() for file in command["files"]
    )
    rows = [
        (", ".join(table_files), description)
        for name, description in FILE_DESCRIPTIONS.items()
        if (table_files := [file for file in file_names if file.partition(".")[0] == name])
    ]
    if not rows:
        return None
    rows.append(("summary.json", "every figure on this page, and the settings"))
    other_files = ", ".join(
        file for file in file_names if file.partition(".")[0] not in FILE_DESCRIPTIONS
    )
    return Section(
        "Files",
        [TableBlock(["File", "Content"], rows, other_files and f"Also: {other_files}.")],
        is_collapsed=True,
    )
