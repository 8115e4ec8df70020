"""The `graphsep` command."""

from graphsep_spark.cli.main import main

__all__ = ["main"]
