"""Task execution on threads, Spark or Dask, with memory limits. Contains no algorithms."""
