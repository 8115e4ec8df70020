"""Node-by-node matrix representations of a graph, which the embedding factorizes."""
