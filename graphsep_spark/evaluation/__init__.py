"""Cross-validated classifiers and the separability verdict."""
