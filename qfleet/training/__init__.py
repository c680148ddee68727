"""The driver: its loop, a run's life, and evaluation."""
