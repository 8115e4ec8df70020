"""Run benchmarks, store their results, and render docs/benchmarks.md.

Linux only, with GNU time; the peers also need micromamba. Run nothing else while timing.
"""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from benchmarks import results
from benchmarks.inputs import Inputs
from benchmarks.registry import select_cases
from benchmarks.runner import Runner


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("selectors", nargs="*", metavar="SUITE[.BENCHMARK[:CASE,...]]", help="default: all")
    add("--data", type=Path, help="directory with one subdirectory per public data set")
    add("--work", type=Path, default=Path(__file__).parent / ".work", help="cache directory")
    add("--baseline", metavar="PYTHON", help="interpreter of another release to run side by side")
    add("--no-peers", action="store_true", help="skip the peer libraries")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--store", action="store_true", help="save the results, and render the page")
    mode("--smoke", action="store_true", help="run one case each on a tiny graph, without peers")
    mode("--list", action="store_true", help="list the selected benchmarks and their cases")
    mode("--render", action="store_true", help="only render the page from the stored results")
    return parser.parse_args()


def run_benchmarks(runner: Runner, selection: list, store: bool) -> list[str]:
    """Measure and print every selected case, and return the names of those that failed."""
    failures = []
    for benchmark, cases in selection:
        print(f"\n{benchmark.name}: {benchmark.title}", flush=True)
        for case in cases:
            try:
                row = benchmark.measure(runner, case)
            except Exception:  # one failure must not discard the rest of a long run
                traceback.print_exc()
                failures.append(f"{benchmark.name}:{case}")
                continue
            cells = (f"{column}: {results.format_cell(value)}" for column, value in row.items())
            print(f"  {case} | {' | '.join(cells)}", flush=True)
            if store:
                results.store_row(benchmark, case, row, runner.environment)
                results.write_page()
    return failures


def main() -> None:
    args = parse_arguments()
    if args.render:
        return results.write_page()
    selection = select_cases(args.selectors, args.smoke)
    if args.list:
        for benchmark, cases in selection:
            print(f"{benchmark.name}:{','.join(cases)}")
        return None
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory) if args.smoke else args.work.resolve()
        inputs = Inputs(args.data and args.data.resolve(), work_directory / "inputs", args.smoke)
        runner = Runner(inputs, work_directory, args.baseline, not (args.no_peers or args.smoke))
        if failures := run_benchmarks(runner, selection, args.store):
            sys.exit(f"Failed: {' '.join(failures)}")
    return None


if __name__ == "__main__":
    main()
