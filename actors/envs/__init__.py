"""Environments: their specs and names, Atari, gymnasium, and exact models."""
