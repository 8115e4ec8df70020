"""The stages of `graphsep prioritize`."""

from dataclasses import replace

from graphsep_spark.evaluation.labels import load_labels
from graphsep_spark.pipeline.embed.execution import prepare_embedder
from graphsep_spark.pipeline.prioritize import PrioritizeArguments
from graphsep_spark.prediction.seeds.prioritizer import Prioritizer
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import ReadingSettings


def prioritize(args: PrioritizeArguments) -> Result:
    """Cross-validate the seed model, write each set's candidates, and return the result."""
    with open_run(args) as run:
        nodes, embedder = prepare_embedder(run, args, ["directed"])
        reading_settings = replace(
            args.select_settings(ReadingSettings),
            min_term_size=args.min_term_size or 1,  # the default limits are for enrichment
            max_term_size=args.max_term_size or nodes.graph.node_count,
        )
        sets = load_labels(
            run.resources,
            args.seeds,
            nodes.graph.ids,
            reading_settings,
            min_class_count=1,
            allow_id_list=True,
        )
        prioritizer = Prioritizer.from_layers(embedder, nodes.layers)
        records = prioritizer.write_priorities(sets.labels, args.top, run.output)
        run.add_records(sets.get_summary_records("seeds"), records)
    return run.result
