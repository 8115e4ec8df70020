"""Linear algebra on row-partitioned matrices: products, SVD, eigenvectors and regression."""
