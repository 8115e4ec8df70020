"""One module per suite. Each `@benchmark` function is one table of docs/benchmarks.md."""
