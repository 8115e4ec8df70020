"""Supervised prediction of node labels and links, and the model code that both share."""
