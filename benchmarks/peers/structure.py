"""Peers of `temporal`, `multiplex`, `topology` and `gcn`. Each starts from text files."""

import numpy as np
from scipy import sparse

from benchmarks.edge_arrays import build_adjacency, read_rows
from benchmarks.timing import time_call


def time_answer(compute, warm_up_args, args):
    """Time `compute(*args)`, after a call on a small input has loaded the libraries."""
    answer, cost = time_call(lambda: compute(*args), lambda: compute(*warm_up_args))
    return cost | {"answer": answer}


def time_peer(command, warm_up_args, args):
    return time_answer(PEERS[command], warm_up_args, args)


def encode_nodes(edges):
    """Return the edges as node indices in ID order, and the node count."""
    ids, indices = np.unique(edges, return_inverse=True)
    return indices.reshape(edges.shape), len(ids)


def estimate_reachable_pairs(path):
    """Estimate how many nodes each node reaches. Ours also counts how many reach it."""
    import reticula as ret

    edge = ret.undirected_temporal_edge[ret.int64, ret.int64]
    network = ret.undirected_temporal_network[ret.int64, ret.int64](
        [edge(u, v, time) for time, u, v in read_rows(path).tolist() if u != v]
    )
    rule = ret.temporal_adjacency.simple[edge]()
    estimates, size_by_node = ret.out_cluster_size_estimates(network, rule, 10**9, seed=0), {}
    # In reverse time order, so each node ends with the estimate of its first contact.
    for contact, size in sorted(estimates, key=lambda pair: -pair[0].cause_time()):
        size_by_node |= dict.fromkeys(contact.incident_verts(), size)
    return sum(size.volume_estimate() - 1 for size in size_by_node.values())


def compute_coupling_sweep(path, shift_invert):
    """Compute lambda_2 at 25 couplings, and eight eigenvectors. Ours also computes diffusion."""
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import LinearOperator, eigsh, splu

    rows = read_rows(path)
    edges, node_count = encode_nodes(rows[:, 1:])
    layers = [build_adjacency(edges[rows[:, 0] == k], node_count) for k in np.unique(rows[:, 0])]
    within = laplacian(sparse.block_diag(layers, "csr", float))
    between = sparse.kron(laplacian(1 - np.eye(len(layers))), sparse.eye_array(node_count), "csr")

    def compute_eigenvalues(coupling, count):
        # Shifted, since ARPACK may miss an eigenvalue of 0, and its tolerance is relative.
        shift = min(coupling, 1) * (1e-3 if shift_invert else 1)
        supra = within + coupling * between + shift * sparse.eye_array(within.shape[0])
        options = {"which": "SA", "ncv": 40}
        if shift_invert:  # eigsh's own factorization would ignore the symmetry
            factor = splu(supra.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            options = {"sigma": 0, "OPinv": LinearOperator(supra.shape, factor.solve, dtype=float)}
        start = np.random.default_rng(0).standard_normal(supra.shape[0])
        return np.sort(eigsh(supra, count, v0=start, tol=1e-5, **options)[0]) - shift

    return [compute_eigenvalues(dx, 9 if dx == 1 else 2)[1] for dx in 10 ** np.linspace(-3, 3, 25)]


def compute_betti_numbers(path):
    """Return the Betti numbers and, if there are weights, the bar count of each dimension."""
    from gudhi.sklearn.rips_persistence import RipsPersistence

    rows = read_rows(path)
    edges, node_count = encode_nodes(rows[:, :2])
    distances = sparse.coo_matrix(sparse.triu(build_adjacency(edges, node_count)), dtype=float)
    if weighted := rows.shape[1] > 2:  # each pair is listed once
        distances = sparse.coo_matrix((rows[:, 2].astype(float), edges.T), shape=distances.shape)
    options = {"input_type": "distance coo_matrix", "homology_coeff_field": 2}
    diagrams = RipsPersistence([0, 1, 2], **options).fit_transform([distances])[0]
    return [int(np.isinf(bars).sum()) for bars in diagrams] + weighted * list(map(len, diagrams))


def train_gcn(edges_path, labels_path, split_path, epochs, features_path=None, hidden_units=64):
    """Return the test accuracy of a two-layer GCN at its epoch of lowest validation loss.

    Sparse CSR tensors are faster here than PyTorch Geometric's usual edge list.
    """
    import torch
    from torch.nn.functional import cross_entropy, dropout
    from torch_geometric.nn import GCNConv

    def to_tensor(matrix):
        matrix = sparse.csr_array(matrix, dtype=np.float32).sorted_indices()
        indices = matrix.indptr.astype(int), matrix.indices.astype(int)
        return torch.sparse_csr_tensor(*indices, matrix.data, matrix.shape)

    torch.manual_seed(0)
    edges = read_rows(edges_path)
    labeled_nodes, labels = read_rows(labels_path).T
    split_nodes, roles = read_rows(split_path).T
    node_count = edges.max() + 1
    adjacency = to_tensor(build_adjacency(edges, node_count))
    y = torch.zeros(node_count, dtype=torch.long)
    y[labeled_nodes.astype(int)] = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    train, val, test = (split_nodes[roles == role].astype(int) for role in ("train", "val", "test"))
    features = sparse.eye_array(node_count)
    if features_path:
        coordinates = read_rows(features_path).T
        features = sparse.csr_array((np.ones(coordinates.shape[1]), coordinates))
    x = to_tensor(features / features.sum(axis=1)[:, None])
    first = GCNConv(x.shape[1], hidden_units, cached=True, bias=False)
    second = GCNConv(hidden_units, int(y.max()) + 1, cached=True, bias=False)

    def compute_logits(training):
        values = dropout(x.values(), 0.5, training)
        inputs = torch.sparse_csr_tensor(x.crow_indices(), x.col_indices(), values, x.shape)
        return second(dropout(first(inputs, adjacency).relu(), 0.5, training), adjacency)

    groups = [{"params": first.parameters(), "weight_decay": 5e-4}, {"params": second.parameters()}]
    optimizer, min_loss = torch.optim.Adam(groups, lr=0.01, fused=True), np.inf
    for _ in range(epochs):
        optimizer.zero_grad()
        cross_entropy(compute_logits(True)[train], y[train]).backward()
        optimizer.step()
        with torch.no_grad():
            logits = compute_logits(False)
            if (loss := cross_entropy(logits[val], y[val])) < min_loss:
                min_loss, best_logits = loss, logits
    return (best_logits[test].argmax(1) == y[test]).float().mean().item()


PEERS = {
    "temporal": estimate_reachable_pairs,
    "multiplex": compute_coupling_sweep,
    "topology": compute_betti_numbers,
    "gcn": train_gcn,
}
