"""Network analyses, one package each, with their settings and algorithms."""
