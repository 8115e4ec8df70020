"""Node embeddings: matrix representations, their factors and views, and incremental updates."""
