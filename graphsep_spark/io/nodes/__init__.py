"""Readers of per-node data: labels, splits, features and embeddings."""
