"""The stages of `graphsep run`."""

from dataclasses import replace

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.features import NodeFeatures
from graphsep_spark.embedding.matrices.representations import get_representation
from graphsep_spark.embedding.nodes import EmbeddedNodes
from graphsep_spark.embedding.unsupervised import (
    apply_default_round_limit,
    check_unsupervised_settings,
)
from graphsep_spark.embedding.views import ViewKey
from graphsep_spark.evaluation.evaluator import Evaluator, build_folds_table
from graphsep_spark.evaluation.plan import CrossValidationPlan
from graphsep_spark.pipeline.count.execution import add_orbits
from graphsep_spark.pipeline.embed.execution import (
    add_embedding,
    load_node_features,
    prepare_embedder,
    write_embedding_outputs,
)
from graphsep_spark.pipeline.predict.execution import build_predictor
from graphsep_spark.pipeline.predict.training_labels import add_training_labels
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.selection import tables
from graphsep_spark.selection.candidates import (
    build_candidate_matrices,
    build_candidate_views,
    build_full_matrices,
    resolve_selection_method,
)
from graphsep_spark.selection.homophily import measure_homophily
from graphsep_spark.selection.selector import select_view_weights
from graphsep_spark.settings.evaluation import EvaluationSettings


def run(args: RunArguments) -> Result:
    """Execute all stages that the inputs allow, and return the run's result."""
    with open_run(args) as run_context:
        _validate_arguments(args)
        nodes, embedder = prepare_embedder(run_context, args)
        embedder.check_settings()
        if args.labels is None:
            add_embedding(
                run_context, args, nodes, embedder, load_node_features(run_context, args, nodes)
            )
        else:
            training = add_training_labels(run_context, args, args.labels, nodes)
            labels, cv_plan = training.labels, training.cv_plan
            args.check_module_count(nodes.graph.node_count)
            features = load_node_features(run_context, args, nodes, labels)
            _select_and_evaluate(run_context, args, nodes, embedder, cv_plan, features)
            predictor = build_predictor(
                run_context, args, embedder, nodes, training, features.attributes
            )
            run_context.add_records(predictor.predict(run_context.output))
            if labels.is_multilabel:
                # Imported here because scikit-learn takes longer to load than a small embedding.
                from graphsep_spark.pipeline.modules.execution import add_modules

                add_modules(run_context, args, embedder, labels)
        add_orbits(run_context, nodes.full_graph, args, args.seed)
    return run_context.result


def _select_and_evaluate(
    run_context: RunContext,
    args: RunArguments,
    nodes: EmbeddedNodes,
    embedder: Embedder,
    cv_plan: CrossValidationPlan,
    features: NodeFeatures,
) -> None:
    """Select views in each training fold, cross-validate, and select again on all labels."""
    resources, output, ids = run_context.resources, run_context.output, nodes.graph.ids
    baselines = {name: ViewKey(get_representation(name).name) for name in args.baselines}
    method = resolve_selection_method(args, args)
    embedder = apply_default_round_limit(embedder) if method == "fuse" else embedder

    matrices, skipped_records = build_candidate_matrices(embedder, args, len(cv_plan.labeled_nodes))
    homophily_by_fold, homophily_records = measure_homophily(resources, matrices, cv_plan)
    candidate_views = build_candidate_views(embedder, args, homophily_by_fold, list(features.views))
    graph_view_keys = [
        view_key for view_key in candidate_views.view_keys if view_key not in features.views
    ]
    matrices = build_full_matrices(embedder, matrices, graph_view_keys)
    matrices |= embedder.build_matrices(map(get_representation, baselines))
    embedded = embedder.compute_views(matrices, [*graph_view_keys, *baselines.values()]).add_views(
        features.views
    )

    space, evaluation_settings = embedded.space, args.select_settings(EvaluationSettings)
    evaluator = Evaluator(resources, space, cv_plan, evaluation_settings, args.seed)
    selected_weights, selection_records = select_view_weights(evaluator, candidate_views)
    *fold_weights, final_weights = map(features.extend_weights, selected_weights)
    evaluation, score_records = evaluator.cross_validate_views(fold_weights, baselines)

    compared_views = tables.pick_reference_views(homophily_by_fold[-1], graph_view_keys)
    if method == "fixed" and not features.views:
        linear_f1 = dict.fromkeys(compared_views, evaluation.linear_svm.f1)
    else:
        linear_f1, comparison_records = evaluator.compare_views(
            compared_views, tables.get_comparison_size(method)
        )
        run_context.add_records(comparison_records)
    selection = tables.summarize_selection(
        method, homophily_by_fold[-1], linear_f1, space.describe_views(final_weights)
    )
    run_context.add_records(
        skipped_records, homophily_records, selection_records, score_records, selection
    )
    output.write_table("folds", build_folds_table(evaluation))
    output.write_table(
        "homophily", tables.build_homophily_table(homophily_by_fold[-1], linear_f1, final_weights)
    )
    output.write_table("selection", tables.build_selection_table(space, fold_weights))
    selection_node_ids = ids.take(cv_plan.labeled_nodes) if selection.uses_labels else None
    space, final_weights = write_embedding_outputs(
        run_context, args, nodes, embedded, final_weights, selection_node_ids
    )
    output.write_table(
        "dimensions",
        tables.build_dimensions_table(replace(evaluator, space=space), final_weights, ids),
    )


def _validate_arguments(args: RunArguments) -> None:
    """Raise InputError for an unknown baseline, or for settings that require labels."""
    if args.labels is not None:
        for name in args.baselines:
            get_representation(name, "--baselines")
        return
    check_unsupervised_settings(args)
