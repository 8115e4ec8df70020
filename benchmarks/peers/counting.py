"""Peers that count subgraphs or read edge lists."""

import numpy as np
from scipy import sparse

from benchmarks.edge_arrays import read_rows
from benchmarks.timing import compute_checksum, time_call

READ_QUERY = """
create table pairs as select distinct least(a, b) a, greatest(a, b) b
    from read_csv('{path}', delim = '\t', header = false, columns = {{a: '{type}', b: '{type}'}})
    where a <> b;
create table nodes as select id, (row_number() over ())::int number
    from (select a id from pairs union select b from pairs);
create table edges as select x.number a, y.number b
    from pairs join nodes x on x.id = pairs.a join nodes y on y.id = pairs.b;
select (select count(*) from nodes), (select count(*) from edges)
"""


def time_evoke(matrix_path, graphlet_size):
    from orbitsi.orbit import EVOKEOrbitCounter
    from orbitsi.orbit.orbit_converter import OrbitMatrixConverter

    A = sparse.load_npz(matrix_path)

    def count_orbits():
        patterns = EVOKEOrbitCounter.count_csr(A.indptr, A.indices, graphlet_size)
        return OrbitMatrixConverter().noninduced_to_induced(patterns)

    orbits, cost = time_call(count_orbits)
    orbit_count = 15 if graphlet_size == 4 else 73
    return cost | {"answer": compute_checksum(np.asarray(orbits)[:, :orbit_count])}


def time_gradco(matrix_path):
    import gradco

    A = sparse.csr_array(sparse.load_npz(matrix_path))

    def count_adjacencies():
        counter = gradco.Counter(A)
        counter.count()
        return [counter.get_graphlet_adjacency(k) for k in range(9)]

    matrices, cost = time_call(count_adjacencies)
    return cost | {"answer": [compute_checksum(matrix) for matrix in matrices]}


def time_igraph_triads(edges_path):
    import igraph

    arcs = read_rows(edges_path)
    census, cost = time_call(
        lambda: list(igraph.Graph(edges=arcs, directed=True).simplify().triad_census())
    )
    return cost | {"answer": sum(census[3:])}


def time_duckdb(path, id_type):
    import duckdb

    def read_edges():
        with duckdb.connect() as database:
            return database.execute(READ_QUERY.format(path=path, type=id_type)).fetchone()

    counts, cost = time_call(read_edges)
    return cost | {"answer": counts}
