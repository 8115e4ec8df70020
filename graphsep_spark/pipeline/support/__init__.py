"""Code shared by the commands: argument validation and access to previous runs."""
