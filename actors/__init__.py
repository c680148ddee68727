"""Environments, exploration, collection and evaluation episodes."""
