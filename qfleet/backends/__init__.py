"""The ways to run the roles: on Ray, or in turn in one process."""
