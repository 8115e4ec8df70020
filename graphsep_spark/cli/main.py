"""Run one command, print its result and map errors to exit codes."""

import atexit
import gc
import logging
import signal
import sys
from contextlib import ExitStack
from typing import Any

from graphsep_spark.cli import logs
from graphsep_spark.cli.parser import parse_arguments
from graphsep_spark.cli.signals import handle_termination_signals
from graphsep_spark.errors import GraphsepError
from graphsep_spark.pipeline.support.arguments import (
    execute_command,
    get_input_sources,
    load_command,
)
from graphsep_spark.redaction import redact_credentials

log = logging.getLogger(__name__)
DEMO_DIRECTORY = "graphsep-demo"


def main(argv: list[str] | None = None, **defaults: Any) -> None:
    """Run a command. Return on success, because Databricks treats `exit(0)` as a failure."""
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    logs.configure_logging(arguments.get("log_format", "text"))
    atexit.register(gc.freeze)  # skips the final collection of numba's and SciPy's objects
    try:
        with handle_termination_signals(), ExitStack() as cleanup:
            _run_command(arguments.pop("command"), arguments, defaults, cleanup)
    except GraphsepError as error:
        _exit_with_error(str(error), error.exit_code)
    except OSError as error:
        _exit_with_error(str(error), 1)
    except MemoryError:
        _exit_with_error(
            "Out of memory. Lower --memory, so that the run is planned for the available memory.", 1
        )
    except KeyboardInterrupt:
        _exit_with_error("Interrupted. Run the same command again to resume.", 128 + signal.SIGINT)
    except Exception:
        _exit_with_error("Internal error (please report it):", 1, include_traceback=True)


def _run_command(
    command_name: str, arguments: dict[str, Any], defaults: dict[str, Any], cleanup: ExitStack
) -> None:
    """Execute a command, unless its stored result is up to date, and print the result."""
    from graphsep_spark.cli import result_cache
    from graphsep_spark.pipeline.support.validation import build_arguments
    from graphsep_spark.results.catalog_tables import CatalogTables
    from graphsep_spark.runtime.spark_catalog import is_table_name
    from graphsep_spark.runtime.spark_session import is_yarn_driver, open_spark

    if command_name == "demo":
        arguments.setdefault("out", DEMO_DIRECTORY)
    args = build_arguments(load_command(command_name), arguments, defaults)
    output_directory: Any = getattr(args, "out", None)
    logs.configure_logging(args.log_format)

    # Spark starts lazily, unless the cache check or the table output needs it.
    has_tables = args.table_prefix or any(map(is_table_name, get_input_sources(args)))
    if is_yarn_driver() or (args.needs_spark and args.engine != "local" and has_tables):
        spark = cleanup.enter_context(open_spark(args)).spark
    cache_key = result_cache.compute_cache_key(args) if output_directory else None
    result = (
        result_cache.load_cached_result(output_directory, cache_key, args.thread_count)
        if cache_key
        else None
    )
    if result is None:
        result = execute_command(args)
        if cache_key:
            result_cache.save_cache_key(output_directory, cache_key, result)
    else:
        log.info(
            "The input and the settings are unchanged, so the results in %s are reused.",
            output_directory,
        )
        if args.table_prefix:  # a table may have been dropped
            CatalogTables.from_prefix(spark, args.table_prefix).sync_tables(result)
    location = f"\n{'results':<13}{output_directory}" if output_directory else ""
    print(redact_credentials(f"{result!r}{location}"))


def _exit_with_error(message: str, exit_code: int, include_traceback: bool = False) -> None:
    log.error("%s", message, exc_info=include_traceback, extra={"fields": {"exit_code": exit_code}})
    sys.exit(exit_code)
