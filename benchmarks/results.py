"""Store results as results/SUITE.BENCHMARK.json, and render docs/benchmarks.md from them.

A file has a `title` and a list of `runs`. A run is the rows that share a method and an environment,
so figures of different releases or machines never share a table.
"""

import json
from itertools import groupby
from pathlib import Path

from benchmarks.registry import Benchmark

RESULTS_DIRECTORY = Path(__file__).with_name("results")
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
INTRODUCTION = Path(__file__).with_name("introduction.md")


def store_row(benchmark: Benchmark, case: str, row: dict, environment: dict) -> None:
    """Save one case's row, replacing any earlier measurement of that case."""
    path = RESULTS_DIRECTORY / f"{benchmark.name}.json"
    runs = json.loads(path.read_text())["runs"] if path.exists() else []
    for run in runs:
        run["rows"].pop(case, None)
    header = {"method": benchmark.method} | environment
    current = next((run for run in runs if header.items() <= run.items()), None)
    if current is None:
        runs.insert(0, current := header | {"rows": {}})
    rows = current["rows"] | {case: row}
    current["rows"] = {name: rows[name] for name in (*benchmark.cases, *rows) if name in rows}
    content = {"title": benchmark.title, "runs": [run for run in runs if run["rows"]]}
    path.write_text(json.dumps(content, indent=1, default=lambda value: value.tolist()) + "\n")


def format_cell(value) -> str:
    """Format a cost as wall / CPU / MB, a score with three decimals, and a list with commas."""
    match value:
        case {"wall": wall, "cpu": cpu, "peak": peak}:
            seconds = (f"{time:.3g}" if time < 999 else f"{time:,.0f}" for time in (wall, cpu))
            return " / ".join([*seconds, f"{peak / 1e6:,.0f}"])
        case list() | tuple():
            return ", ".join(map(format_cell, value))
        case float():
            return f"{value:.3f}"
        case int():
            return f"{value:,}"
    return "" if value is None else str(value)


def render_table(rows: dict[str, dict]) -> str:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [["case", *columns], ["---"] * (len(columns) + 1)]
    for case, row in rows.items():
        lines.append([case, *(format_cell(row.get(column)) for column in columns)])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def render_page() -> str:
    """Render every stored result, grouped by suite, followed by the environments."""
    blocks, environments = [INTRODUCTION.read_text().strip()], {}
    paths = sorted(RESULTS_DIRECTORY.glob("*.json"))
    for suite, suite_paths in groupby(paths, lambda path: path.name.partition(".")[0]):
        blocks.append(f"## {suite.capitalize()}")
        for path in suite_paths:
            content, previous_method = json.loads(path.read_text()), None
            blocks.append(f"### {content['title']}")
            for run in content["runs"]:
                caption = run.get("command") or f"`{path.stem}`"
                method = f"{run['method']}\n" if run["method"] != previous_method else ""
                blocks += [
                    f"{method}Release {run['release']}, {caption}:",
                    render_table(run["rows"]),
                ]
                versions = ", ".join(" ".join(pair) for pair in run["versions"].items())
                environments[f"- Release {run['release']}: {run['hardware']}; {versions}."] = None
                previous_method = run["method"]
    return "\n\n".join([*blocks, "## Environments", "\n".join(sorted(environments))]) + "\n"


def write_page() -> None:
    PAGE.write_text(render_page())
