"""Generic tables from delimited text, Parquet, Spark and in-memory objects."""
