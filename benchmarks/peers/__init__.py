"""The peers' side of each comparison, which runs in their own environment, on Python 3.11.

Each function imports its library itself, so that a process's peak memory includes no other peer.
"""
