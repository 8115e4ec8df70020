"""Edge readers for every supported format. `edges.open_edges` selects the reader."""
