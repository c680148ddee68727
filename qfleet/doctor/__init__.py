"""Checks and times each part of a run on this machine."""
