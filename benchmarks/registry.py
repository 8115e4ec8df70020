"""Declare benchmarks, and select them and their cases by name."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module

from benchmarks import suites


@dataclass(frozen=True)
class Benchmark:
    """One table of results. `measure(runner, case)` returns a row as {column: value}."""

    name: str
    title: str
    method: str
    cases: tuple[str, ...]
    smoke: bool
    measure: Callable[..., dict]


def benchmark(title: str, cases: Iterable[str], smoke: bool = True) -> Callable[..., Benchmark]:
    """Declare `measure_NAME(runner, case)` as the benchmark SUITE.NAME.

    The docstring is the published method. `smoke=False` excludes it from `--smoke`.
    """

    def declare_benchmark(function: Callable[..., dict]) -> Benchmark:
        suite = function.__module__.rpartition(".")[2]
        name = f"{suite}.{function.__name__.removeprefix('measure_')}"
        return Benchmark(name, title, inspect.getdoc(function), tuple(cases), smoke, function)

    return declare_benchmark


def select_cases(selectors: list[str], smoke: bool) -> list[tuple[Benchmark, tuple[str, ...]]]:
    """Resolve each SUITE[.BENCHMARK[:CASE,...]]. A case may be any data set, declared or not."""
    suite_names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    selection = []
    for selector in selectors or suite_names:
        name, _, cases = selector.partition(":")
        suite = name.partition(".")[0]
        module = vars(import_module(f"{suites.__name__}.{suite}")) if suite in suite_names else {}
        declared = [value for value in module.values() if isinstance(value, Benchmark)]
        matches = [match for match in declared if name in (suite, match.name)]
        if not matches:
            raise SystemExit(f"No suite or benchmark is named {name!r}. See --list.")
        for match in matches:
            if match.smoke or not smoke:
                default_cases = match.cases[:1] if smoke else match.cases
                selection.append((match, tuple(cases.split(",")) if cases else default_cases))
    return selection
