"""Stores what the actors play and serves it to the learner. Never imports torch."""
