"""The commands. Each is one subpackage, which is discovered by its name.

`NAME/__init__.py` declares the command's inputs, settings and outputs in a class `NameArguments`.
It imports only the standard library and settings, so that `--help` and an unchanged rerun are
fast. `NAME/execution.py` has the function `NAME(args)`, which calls the stages in order.
"""
