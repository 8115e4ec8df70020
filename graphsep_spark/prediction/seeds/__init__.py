"""Ranking of candidate nodes for seed sets, which have positive examples only."""
