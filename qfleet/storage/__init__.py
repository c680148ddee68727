"""The run folder, its checkpoints, and atomic writes."""
