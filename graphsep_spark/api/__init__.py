"""The Python API: one function per command, and two scikit-learn estimators."""
