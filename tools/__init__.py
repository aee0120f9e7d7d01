"""Benchmarks and scripts for developers."""
