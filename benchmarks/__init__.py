"""Benchmarks of the public interface against peer libraries and earlier releases."""
