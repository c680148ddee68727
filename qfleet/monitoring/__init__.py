"""Metrics, diagnostics, and everything that a run prints."""
