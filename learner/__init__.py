"""Networks, losses and the update step; tabular Q-learning and the exact solver."""
