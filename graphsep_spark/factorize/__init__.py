"""Orthogonal non-negative matrix tri-factorization (ONMTF) on row blocks."""
