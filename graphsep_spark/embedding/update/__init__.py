"""Incremental updates: the saved model, drift, projection of changed nodes, and alignment."""
