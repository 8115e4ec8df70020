"""Orbit counts and graphlet adjacency matrices."""
