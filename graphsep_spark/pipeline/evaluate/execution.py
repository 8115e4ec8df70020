"""The stages of `graphsep evaluate`."""

from graphsep_spark.embedding.features import build_feature_view
from graphsep_spark.embedding.provenance import read_seen_labels
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.evaluator import Evaluator, build_folds_table
from graphsep_spark.evaluation.labels import load_labels
from graphsep_spark.evaluation.leakage import find_train_only_nodes
from graphsep_spark.evaluation.plan import build_cv_plan
from graphsep_spark.pipeline.evaluate import EvaluateArguments
from graphsep_spark.pipeline.support.previous_run import open_if_run, read_stored_vectors
from graphsep_spark.prediction.labels.base_models import PredictionInputs
from graphsep_spark.prediction.labels.node_tables import build_empty_predictions
from graphsep_spark.prediction.labels.predictor import LabelPredictor
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.evaluation import EvaluationSettings
from graphsep_spark.settings.reading import ReadingSettings


def evaluate(args: EvaluateArguments) -> Result:
    """Cross-validate the classifiers, predict unlabeled nodes, and return the result."""
    with open_run(args) as run:
        resources, reading_settings = run.resources, args.select_settings(ReadingSettings)
        source = open_if_run(args.embedding)
        if not isinstance(source, Result):
            run.set_network(None)
        elif "embedding" in source.tables:
            run.add_dependency(source, "embedding")
        else:
            raise InputError("The run has no embedding. Create one with `graphsep embed`.")
        space, dropped_rows = read_stored_vectors(resources, source, "embedding", reading_settings)
        ids = space.read_ids(slice(None))
        loaded_labels = load_labels(resources, args.labels, ids, reading_settings)
        labels, selection_labels = loaded_labels.labels, read_seen_labels(source)
        is_train_only = (
            find_train_only_nodes(selection_labels, ids, labels, args.folds)
            if selection_labels
            else None
        )
        settings = args.select_settings(EvaluationSettings)
        cv_plan = build_cv_plan(labels, ids, settings, reading_settings, args.seed, is_train_only)
        if args.features is not None:
            features = build_feature_view(
                resources, args.features, ids, reading_settings, args.seed, labels
            )
            space = space.add_views(features.views)
            run.add_records(features.summary_records)

        view_weights = dict.fromkeys(space.views, 1.0)
        evaluator = Evaluator(resources, space, cv_plan, settings, args.seed)
        evaluation, score_records = evaluator.cross_validate_views(
            [view_weights] * len(cv_plan.folds)
        )
        if len(cv_plan.unlabeled_nodes):
            predictor = LabelPredictor(
                resources, PredictionInputs(space), cv_plan, settings, args.seed
            )
            run.add_records(predictor.predict(run.output))
        else:
            run.output.write_table("predictions", build_empty_predictions(ids.type))
        run.output.write_table("folds", build_folds_table(evaluation))
        run.add_records(
            dropped_rows,
            loaded_labels.get_summary_records(),
            cv_plan.summary_records,
            score_records,
        )
    return run.result
