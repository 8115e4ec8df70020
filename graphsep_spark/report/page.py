"""Assembly of the HTML report from the sections that apply to a run."""

import gzip
import hashlib
import json
from base64 import b64encode
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from numbers import Real
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from graphsep_spark.report import (
    alignment_section,
    comparison_charts,
    comparison_section,
    embedding_sections,
    evaluation_sections,
    explorer,
    files_section,
    gcn_section,
    graph_sections,
    link_sections,
    modules_section,
    multiplex_section,
    prediction_sections,
    prioritization_section,
    run_sections,
    selection_sections,
    simulation_section,
    temporal_section,
    topology_section,
)
from graphsep_spark.report.section import (
    Bar,
    Explorer,
    Plot,
    SectionBuilder,
    Summary,
    TableReader,
    format_value,
)

TEMPLATES = files("graphsep_spark.report") / "templates"
# In page order. A section moves to the top if the last command is one of those beside it.
SECTIONS: dict[SectionBuilder, tuple[str, ...]] = {
    comparison_section.build_comparison_section: ("compare",),
    comparison_charts.build_series_section: ("compare",),
    comparison_charts.build_correlations_section: ("compare",),
    alignment_section.build_alignment_section: ("update",),
    selection_sections.build_study_section: ("run",),
    evaluation_sections.build_separability_section: ("run", "evaluate"),
    prediction_sections.build_predictions_section: ("run", "evaluate", "predict", "update"),
    prioritization_section.build_prioritization_section: ("prioritize",),
    link_sections.build_links_section: ("links",),
    embedding_sections.build_similar_section: ("similar",),
    embedding_sections.build_embedding_section: ("run", "embed"),
    explorer.build_explorer_section: (),
    prediction_sections.build_validation_section: (),
    prediction_sections.build_attributes_section: (),
    prediction_sections.build_markers_section: (),
    modules_section.build_modules_section: ("modules",),
    graph_sections.build_network_section: ("count", "adjacency"),
    graph_sections.build_graphlets_section: ("count",),
    graph_sections.build_triads_section: ("count",),
    selection_sections.build_homophily_section: (),
    selection_sections.build_selection_section: (),
    embedding_sections.build_dimensions_section: (),
    embedding_sections.build_convergence_section: (),
    simulation_section.build_simulation_section: ("simulate",),
    topology_section.build_topology_section: ("topology",),
    multiplex_section.build_multiplex_section: ("multiplex",),
    temporal_section.build_temporal_section: ("temporal",),
    gcn_section.build_gcn_section: ("gcn",),
    run_sections.build_caveats_section: (),
    files_section.build_files_section: (),
    run_sections.build_provenance_section: (),
}


def render_report(summary: Summary, read_table: TableReader) -> str:
    """Render one HTML page that needs no network access.

    `read_table(name)` returns a table of the run, or None. It is called at most once per table,
    and only for tables that are displayed.
    """
    read_table, command = cache(read_table), summary.get("command", "")
    builders = sorted(SECTIONS, key=lambda builder: command not in SECTIONS[builder])
    sections = [section for build in builders if (section := build(summary, read_table))]
    environment = _create_environment()
    script = "".join((TEMPLATES / name).read_text("utf-8") for name in ("page.js", "explorer.js"))
    blocks = (block for section in sections for block in section.blocks)
    has_plot = any(isinstance(block, Plot | Explorer) for block in blocks)
    plotly, plotly_hash = _load_plotly() if has_plot else ("", "")
    return environment.get_template("page.html").render(
        command=command,
        sections=sections,
        script=Markup(script),
        plotly=plotly,
        script_hashes=[_hash_script(script.encode()), plotly_hash],
    )


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("graphsep_spark.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        show=format_value,
        kind=lambda block: type(block).__name__,
        compress_json=lambda data: _compress(json.dumps(data, separators=(",", ":")).encode()),
    )
    environment.tests["quantity"] = _is_quantity
    return environment


@cache
def _load_plotly() -> tuple[Markup, str]:
    """Return the compressed plotly.js of the `plotly` package, and its script hash."""
    path = distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    source = Path(str(path)).read_bytes()
    return _compress(source), _hash_script(source)


def _compress(content: bytes) -> Markup:
    """Return `content` as base64-encoded gzip, which contains no character that HTML escapes."""
    return Markup(b64encode(gzip.compress(content, compresslevel=1, mtime=0)).decode())


def _hash_script(source: bytes) -> str:
    """Return the Content-Security-Policy source that allows exactly this inline script."""
    return f"'sha256-{b64encode(hashlib.sha256(source).digest()).decode()}'"


def _is_quantity(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.endswith("%")
    return cell is None or (isinstance(cell, Real | Bar) and not isinstance(cell, bool))
