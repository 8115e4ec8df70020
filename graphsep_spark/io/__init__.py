"""Readers and exporters: `files` are parsed as `tables` of edges or of node attributes."""
