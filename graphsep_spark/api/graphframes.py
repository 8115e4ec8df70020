"""Join results to the vertices of a GraphFrame."""

from dataclasses import replace
from typing import Any

from graphsep_spark.errors import InputError
from graphsep_spark.results.result import Result
from graphsep_spark.storage.store import DirectoryStore

SINGLE_ROW_TABLES, MULTI_ROW_TABLES = ("orbits", "embedding"), ("predictions",)


def to_graphframe(graph: Any, *results: Any) -> Any:
    """Return the GraphFrame with the columns of `results` joined to its vertices.

    Parameters
    ----------
    graph : GraphFrame
    *results : Result or Spark DataFrame
        A DataFrame has `node` and at most one row for each, as from `count_orbits` and `embed`.
        A Result contributes any of its orbit counts, `vector`, and `predictions` as an array
        of a node's rows.

    Returns
    -------
    GraphFrame
        The same edges and vertices. A vertex that a table lacks has nulls in its columns.

    Examples
    --------
    >>> counted = to_graphframe(graph, count_orbits(graph))  # doctest: +SKIP
    >>> counted.filterVertices("o3 > 0").find("(a)-[]->(b)")  # doctest: +SKIP
    """
    from pyspark.sql import functions as F

    vertices = graph.vertices
    for table in (
        node_table
        for result in results
        for node_table in _get_node_tables(result, vertices.sparkSession)
    ):
        new_columns = {name.lower() for name in table.columns} - {"node"}
        if conflicts := sorted(new_columns & {name.lower() for name in vertices.columns}):
            raise InputError(f"The vertices have a column {conflicts[0]!r} already. Rename it.")
        table = table.withColumn("node", F.col("node").cast("string"))  # 7 and "7" are one node
        join_condition = vertices["id"].cast("string") == table["node"]
        vertices = vertices.join(table, join_condition, "left").drop(table["node"])
    return type(graph)(vertices, graph.edges)


def _get_node_tables(result: Any, spark: Any) -> list[Any]:
    """Return the Spark DataFrames of `result`, each with at most one row per node."""
    from pyspark.sql import functions as F

    if isinstance(result, Result) and isinstance(result.store, DirectoryStore):
        result = replace(result, spark=spark)
        tables = [result[name] for name in SINGLE_ROW_TABLES if name in result.tables]
        for name in {*MULTI_ROW_TABLES} & {*result.tables}:
            rows = result[name]
            row_array = F.sort_array(F.collect_list(F.struct(*rows.drop("node").columns)))
            tables.append(rows.groupBy("node").agg(row_array.alias(name)))
        return tables
    if not hasattr(result, "sparkSession") or "node" not in result.columns:
        raise InputError(
            "to_graphframe takes Spark DataFrames with a column `node`, and Results of Spark input"
            " or of a run folder."
        )
    if duplicate := result.groupBy("node").count().where("count > 1").first():
        raise InputError(f"The node {duplicate['node']!r} has several rows. Aggregate them first.")
    return [result]
