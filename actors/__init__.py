"""Environments, exploration, collection and evaluation games."""
