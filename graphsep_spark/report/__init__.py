"""Rendering of a run: the self-contained HTML report and the console headlines."""
