"""What the machine has, and the plan that fits a run to it."""
