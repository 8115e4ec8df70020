"""Build a simple graph from raw edges, with nodes numbered by degree and split into shards."""
