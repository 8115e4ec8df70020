"""Report section and console lines of `prioritize`, and of a candidate's explanation."""

from collections.abc import Iterator

import pyarrow.compute as pc

from graphsep_spark.report.section import Bar, Block, Section, Summary, TableBlock, TableReader

MAX_SET_ROWS, MAX_CANDIDATE_ROWS, MAX_LISTED_IDS = 200, 200, 20
RECALL_KEYS = ("recall_at_25", "recall_at_100")


def build_prioritization_section(summary: Summary, read_table: TableReader) -> Section | None:
    """Build the section of recalls, seed sets and candidates, or None without `prioritize`."""
    if not (result := summary.get("prioritization")):
        return None
    blocks: list[Block] = [text for _, text in _format_caveats(summary)]
    if result["recall_at_25"] is not None:
        methods = {"model": result} | result["baselines"]
        methods |= {
            f"{name} alone, with default weights (share {scores['weight']:.2f})": scores
            for name, scores in result["networks"].items()
        }
        rows = [
            (name, *(Bar(scores[key], scores[key]) for key in RECALL_KEYS))
            for name, scores in methods.items()
        ]
        caption = "Share of hidden seeds in the top ranks, over ten folds of each set."
        blocks.append(TableBlock(["Method", "Recall at 25", "Recall at 100"], rows, caption))
    if (reasons := read_table("priority_reasons")) is not None:
        max_rank = max(1, min(50, MAX_CANDIDATE_ROWS // result["sets"]))
        reasons = reasons.filter(pc.less_equal(reasons["rank"], max_rank))[:MAX_CANDIDATE_ROWS]
        candidates = [
            (row["label"], row["rank"], str(row["node"]), row["score"], _format_seeds(row))
            for row in reasons.to_pylist()
        ]
        headers = ["Set", "Rank", "Node", "Score", "Nearest seeds"]
        blocks.append(TableBlock(headers, candidates, "The table priorities has all candidates."))
    if (sets := read_table("seed_sets")) is not None:
        sets = sets.select(["label", "seeds", "p_value", *RECALL_KEYS])[:MAX_SET_ROWS]
        headers = ["Set", "Seeds", "p-value", "Recall at 25", "Recall at 100"]
        caption = "The p-value compares the seeds' proximity with random sets of the same degrees."
        set_rows = [list(row.values()) for row in sets.to_pylist()]
        blocks.append(TableBlock(headers, set_rows, caption, folded="Seed sets"))
    return Section("Candidates", blocks, f"Ranked {_describe_ranking(result)}.")


def format_prioritization_lines(summary: Summary) -> Iterator[tuple[str, str]]:
    """Yield the console lines of `prioritize` or of `explain` for a candidate."""
    if result := summary.get("prioritization"):
        yield "priorities", _describe_ranking(result)
        if result["recall_at_25"] is not None:
            for name, scores in result["baselines"].items():
                yield "baseline", f"{name}: {_format_recalls(scores)}"
            for name, scores in result["networks"].items():
                yield "network", f"{name}: weight {scores['weight']:.2f}; {_format_recalls(scores)}"
        yield from _format_caveats(summary)
    for row in summary.get("candidate", {}).get("sets", ()):
        yield "candidate", f"rank {row['rank']:,} for {row['label']}, score {row['score']:.2f}"
        yield "from", ", ".join(f"{name} {value:+.2f}" for name, value in row["groups"].items())
        yield "seeds", _format_seeds(row) or "none within two steps"


def _describe_ranking(result: Summary) -> str:
    text = f"up to {result['top']:,} candidates for {result['sets']:,} seed set(s)"
    return text if result["recall_at_25"] is None else f"{text}; {_format_recalls(result)}"


def _format_recalls(scores: Summary) -> str:
    return "recall {recall_at_25:.3f} at 25, {recall_at_100:.3f} at 100".format(**scores)


def _format_caveats(summary: Summary) -> Iterator[tuple[str, str]]:
    set_count, weak_count = map(summary["prioritization"].get, ("sets", "sets_without_signal"))
    if weak_count:
        subject = "The seeds" if set_count == 1 else f"In {weak_count:,} of the sets, the seeds"
        yield "no signal", f"{subject} are no closer than random nodes of the same degrees."
    if unknown_ids := summary.get("seeds", {}).get("unknown_ids"):
        listed = ", ".join(map(str, unknown_ids[:MAX_LISTED_IDS]))
        suffix = ", ... (all are in summary.json)" if len(unknown_ids) > MAX_LISTED_IDS else ""
        yield "missing", f"{len(unknown_ids):,} seed(s) are not in the network: {listed}{suffix}"


def _format_seeds(row: Summary) -> str:
    names = row.get("seed_names") or row["seeds"]
    seeds = zip(names, row["seeds"], row["graphlets"], strict=True)
    return ", ".join(f"{name or seed} ({graphlet})" for name, seed, graphlet in seeds)
