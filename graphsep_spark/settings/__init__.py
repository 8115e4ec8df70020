"""Settings groups, one dataclass each. They import only the standard library."""
