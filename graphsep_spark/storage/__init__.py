"""Storage of arrays, tables and cached stages in memory, on disk or on object stores."""
