"""Time-respecting paths and windowed graphlet counts in contact networks."""
