"""Sends a run to a Ray cluster, to Slurm or to KubeRay."""
