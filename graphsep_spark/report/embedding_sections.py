"""Report sections for the embedding: its shape, its dimensions and ONMTF convergence."""

import pyarrow.compute as pc

from graphsep_spark.report.charts import Series, draw_chart
from graphsep_spark.report.prediction_sections import read_class_names
from graphsep_spark.report.section import Block, Section, Summary, TableBlock, TableReader

MAX_DIMENSION_ROWS = 200


def build_embedding_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the embedding's shape."""
    if not (embedding := summary.get("embedding")):
        return None
    text = f"The embedding has {embedding['nodes']:,} nodes and {embedding['width']:,} dimensions."
    if embedding["left_out"]:
        text += f" {embedding['left_out']:,} nodes outside the largest component have no vector."
    is_result = summary.get("command") == "embed" or "evaluation" not in summary
    return Section("Embedding", [text], text if is_result else "")


def build_similar_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section on the nearest-neighbor search, whose rows are in the explorer."""
    if not (similar := summary.get("similar")):
        return None
    text = (
        f"The table similar lists the {similar['top']:,} nearest nodes by {similar['by']} for "
        f"{similar['nodes']:,} nodes, by {'exact' if similar['exact'] else 'approximate'} search."
    )
    return Section("Similar nodes", [text], text)


def build_dimensions_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with the dimension that correlates best with each class."""
    dimensions = read_table("dimensions") if "selection" in summary else None
    if dimensions is None or "top_classes" not in dimensions.column_names:
        return None
    best_by_class: dict[str, tuple] = {}
    names = read_class_names(read_table)
    for row in sorted(dimensions.to_pylist(), key=lambda row: -row["correlations"][0]):
        name, nodes = row["top_classes"][0], ", ".join(map(str, row["top_nodes"]))
        name = names.get(name, name)
        cells = (name, str(row["dimension"]), row["representation"], nodes, row["correlations"][0])
        best_by_class.setdefault(name, cells)
    headers = ["Class", "Dimension", "From", "Highest nodes", "Correlation"]
    caption = "All dimensions, numbered from 0, are in the table dimensions."
    introduction = "The dimension that correlates most with each class, and its top nodes."
    block = TableBlock(headers, list(best_by_class.values())[:MAX_DIMENSION_ROWS], caption)
    return Section("Dimensions", [introduction, block], is_collapsed=True)


def build_convergence_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section with each factorization's error curve and stopping reason."""
    factorizations = summary.get("factorizations")
    if not factorizations or "update" in summary:
        return None
    blocks: list[Block] = [
        "Each matrix X is factorised as E S P^T by orthogonal non-negative tri-factorisation "
        "(ONMTF). The relative error stays high on a large sparse matrix. Fused views stop after "
        "two rounds by default, as more do not improve F1."
    ]
    if (history := read_table("convergence")) is not None:
        curves = {
            name: history.filter(pc.field("representation") == name) for name in factorizations
        }
        series = [Series(name, curve["round"], curve["error"]) for name, curve in curves.items()]
        caption = "The error after each round."
        blocks.append(
            draw_chart(series, caption, (7.6, 2.4), xlabel="Round", ylabel="Relative error")
        )
    keys = ("stopped", "dim", "rounds", "error", "orthogonality")
    headers = ["Matrix", "Stopped", "Dimensions", "Rounds", "Error", "Orthogonality error"]
    rows = [(name, *map(fit.get, keys)) for name, fit in factorizations.items()]
    return Section("Convergence", [*blocks, TableBlock(headers, rows)], is_collapsed=True)
