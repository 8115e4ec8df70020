"""Report sections for dropped rows, approximations and provenance."""

from graphsep_spark.report.section import (
    Block,
    Bullets,
    Section,
    Summary,
    TableBlock,
    TableReader,
    format_key,
    format_setting,
)


def build_caveats_section(summary: Summary, read_table: TableReader) -> Section:
    """Build the section that lists dropped rows and approximations."""
    dropped = [
        (format_key(reason), count) for reason, count in summary.get("dropped", {}).items() if count
    ]
    approximated = summary.get("approximated")
    return Section(
        "Dropped rows and approximations",
        [
            TableBlock(["Dropped", "Count"], dropped) if dropped else "Nothing was dropped.",
            Bullets(approximated) if approximated else "Nothing was approximated.",
        ],
    )


def build_provenance_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the collapsed tables of input notes, timings, settings and versions."""
    table_headers = {
        "input": ("Network input", "Note", "Value"),
        "labels": ("Label input", "Note", "Value"),
        "annotations": ("Annotation input", "Note", "Value"),
        "timings": ("Timings", "Step", "Seconds"),
        "settings": ("Settings", "Setting", "Value"),
        "versions": ("Versions", "Package", "Version"),
    }
    formatted_settings = {
        name: format_setting(value) for name, value in summary.get("settings", {}).items()
    }
    summary = {**summary, "settings": formatted_settings}
    blocks: list[Block] = [
        TableBlock(headers, list(summary[key].items()), folded=title)
        for key, (title, *headers) in table_headers.items()
        if summary.get(key)
    ]
    return Section("Provenance", blocks, is_collapsed=True) if blocks else None
