"""The results of a command: `Result`, the summary, and the run directory's commit protocol."""
