"""The stages of `graphsep modules`."""

from dataclasses import replace

import pyarrow as pa
from scipy import sparse

from graphsep_spark.analyses.modules import tables
from graphsep_spark.analyses.modules.analysis import analyze_modules
from graphsep_spark.analyses.modules.settings import ModuleSettings
from graphsep_spark.analyses.modules.space import ModuleSpace, build_module_space
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.tables import write_vectors
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.labels import load_labels
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.pipeline.embed.execution import prepare_embedder
from graphsep_spark.pipeline.modules import ModulesArguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.support.previous_run import open_if_run, read_stored_vectors
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.settings.reading import ReadingSettings

ANNOTATIONS_SECTION = "annotations"  # `labels` may belong to an evaluation in the same run


def modules(args: ModulesArguments) -> Result:
    """Find the modules of a network or a stored embedding, and return the run's result."""
    with open_run(args) as run:
        if args.labels is None:
            raise InputError("`modules` needs --labels, the annotations to test for enrichment.")
        if isinstance(source := open_if_run(args.graph), Result):
            _add_stored_modules(run, args, source)
        else:
            nodes, embedder = prepare_embedder(run, args, ["directed"])
            embedder.check_settings()
            loaded_labels = load_labels(
                run.resources,
                args.labels,
                nodes.full_graph.ids,
                args.select_settings(ReadingSettings),
            ).restrict_to_nodes(nodes.is_embedded)
            args.check_module_count(nodes.graph.node_count)
            add_modules(run, args, replace(embedder, layers=nodes.layers), loaded_labels.labels)
            nodes.write_excluded_nodes(run.output)
            run.add_records(
                nodes.summary_records, loaded_labels.get_summary_records(ANNOTATIONS_SECTION)
            )
    return run.result


def add_modules(
    run: RunContext, args: ModulesArguments | RunArguments, embedder: Embedder, labels: Labels
) -> None:
    """Embed the network without labels, and write its modules and their enrichment."""
    graph = embedder.graph
    is_drawable = graph.edge_count <= tables.MAX_SPREADSHEET_ROWS  # larger graphs are not drawn
    edge_endpoints = sparse.triu(graph.build_adjacency_matrix()).nonzero() if is_drawable else None
    _write_module_analysis(
        run, args, build_module_space(embedder), graph.ids, labels, edge_endpoints
    )


def _add_stored_modules(run: RunContext, args: ModulesArguments, previous_run: Result) -> None:
    """Write the modules of a previous run's unsupervised vectors."""
    table_name, space_description = _find_unsupervised_table(previous_run)
    run.add_dependency(previous_run, table_name)
    reading_settings = args.select_settings(ReadingSettings)
    space, _ = read_stored_vectors(run.resources, previous_run, table_name, reading_settings)
    ids, edges = space.read_ids(slice(None)), previous_run.table("module_edges")
    run.write_names(ids)
    loaded_labels = load_labels(run.resources, args.labels, ids, reading_settings)
    edge_endpoints = (
        None
        if edges is None
        else [find_indices(edges[column], ids) for column in ("source", "target")]
    )
    _write_module_analysis(
        run, args, ModuleSpace(space, space_description), ids, loaded_labels.labels, edge_endpoints
    )
    run.add_records(loaded_labels.get_summary_records(ANNOTATIONS_SECTION))


def _write_module_analysis(
    run: RunContext,
    args: ModulesArguments | RunArguments,
    vectors: ModuleSpace,
    ids: pa.Array,
    labels: Labels,
    edge_endpoints: list | None,
) -> None:
    """Cluster, test enrichment, and write the tables and the vectors for reuse."""
    resources, settings = run.resources, args.select_settings(ModuleSettings)
    with resources.time_step("modules"):
        analysis = analyze_modules(
            vectors, labels.label_matrix, settings, resources.workers, args.seed
        )
        tables_by_name = tables.build_module_tables(
            ids, labels, analysis, settings.candidates_per_gene
        )
        if edge_endpoints is not None:
            tables_by_name["module_edges"] = tables.build_edge_table(
                ids, analysis.node_modules, edge_endpoints
            )
        run.add_records(
            vectors.summary_records,
            analysis.summary_records,
            tables.write_module_tables(run.output, tables_by_name),
        )
    write_vectors(resources, run.output, "module_vectors", vectors.space, vectors.weights)


def _find_unsupervised_table(previous_run: Result) -> tuple[str, str]:
    """Return the name and description of a run's table of unsupervised vectors."""
    if "module_vectors" in previous_run.tables:
        return "module_vectors", previous_run.summary.get("modules", {}).get("space")
    if "embedding" not in previous_run.tables:
        raise InputError("The run has no embedding. Pass the network itself to `graphsep modules`.")
    if previous_run.summary.get("embedding", {}).get("chosen_with_labels"):
        raise InputError(
            "The run's embedding was selected with labels, which would inflate the enrichment of"
            " its modules. Pass the network itself to `graphsep modules`; with that folder as"
            " --out, it reuses the unsupervised stages there."
        )
    return "embedding", "the stored embedding"
