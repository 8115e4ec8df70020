"""The stages of `graphsep demo`."""

import logging
from contextlib import ExitStack

from graphsep_spark.pipeline.demo import DemoArguments, example_network
from graphsep_spark.pipeline.demo.parallel_compilation import compile_in_parallel, is_cache_empty
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.run.execution import run
from graphsep_spark.results.result import Result

log = logging.getLogger(__name__)


def demo(args: DemoArguments) -> Result:
    """Execute `run` on the example network and return its result."""
    network, labels = example_network()
    with ExitStack() as cleanup:
        if args.thread_count > 1 and is_cache_empty():
            log.info("Compiling the kernels on small inputs. Later runs load them from disk.")
            cleanup.enter_context(compile_in_parallel())
        return run(RunArguments(network, labels, args.out, **args.settings))
