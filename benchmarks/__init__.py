"""Measures the figures that the docs give. Run each as `python -m benchmarks.NAME`."""
