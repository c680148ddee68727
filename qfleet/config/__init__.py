"""The settings: their schema, their layers and what they resolve to."""
