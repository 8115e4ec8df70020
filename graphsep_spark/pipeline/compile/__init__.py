"""`graphsep compile`: fill numba's cache, so that later runs and Spark tasks need no JIT."""

from dataclasses import dataclass

from graphsep_spark.pipeline.support.arguments import Arguments


@dataclass(frozen=True)
class CompileArguments(Arguments):
    """Compile the kernels ahead of time."""

    command = "compile"
