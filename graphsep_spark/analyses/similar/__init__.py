"""Nearest-neighbor search over nodes, by community or by structural role."""
