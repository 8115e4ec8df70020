"""The stages of `graphsep explain`."""

from dataclasses import replace

from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.explain import ExplainArguments
from graphsep_spark.prediction.labels.explanation import build_explanation, select_node_reasons
from graphsep_spark.prediction.links.explanation import explain_pair
from graphsep_spark.prediction.seeds.candidates import explain_candidate
from graphsep_spark.results.names import load_result_names
from graphsep_spark.results.result import Result, open_result
from graphsep_spark.results.run_context import open_run


def explain(args: ExplainArguments) -> Result:
    """Return the explanation of `args.node`'s labels, or of its link to `args.other`."""
    previous_run = open_result(args.run)
    names = load_result_names(args, previous_run)
    args = replace(args, node=names.resolve_node(args.node), other=names.resolve_node(args.other))
    with open_run(args) as run:
        if args.other is not None:
            pair = args.node, args.other
            run.add_records(
                explain_pair(previous_run.summary, previous_run.table, *pair, args.thread_count)
            )
        elif "priority_reasons" in previous_run.tables and (
            "reasons" not in previous_run.tables or previous_run.summary["command"] == "prioritize"
        ):
            run.add_records(explain_candidate(previous_run.table("priority_reasons"), args.node))
        elif "reasons" in previous_run.tables:
            reasons = select_node_reasons(previous_run.iter_parts("reasons"), args.node)
            run.output.write_table("reasons", reasons)
            run.add_records(build_explanation(reasons))
        else:
            raise InputError(
                "That run holds no reasons for predictions. Make them with `graphsep predict`, or"
                " name two nodes to explain a link."
            )
    return run.result
