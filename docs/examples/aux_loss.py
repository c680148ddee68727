"""Does predicting the next state's features help? An idea, a fair comparison and a figure.

python aux_loss.py [STEPS]
"""

import sys

import torch
from torch import nn

import qfleet


class PredictNext(nn.Module):
    """From the features and the action, predict the target network's features n steps later."""

    def __init__(self, features, actions):
        super().__init__()
        self.action = nn.Embedding(actions, features)
        self.predict = nn.Sequential(nn.ELU(), nn.Linear(features, features))

    def forward(self, batch, features, target):
        guess = self.predict(features + self.action(batch.action))
        with torch.no_grad():
            later = target.features(batch.next_obs)
        similarity = torch.cosine_similarity(guess, later)
        return (1 - similarity).mean(), {"similarity": similarity}


steps = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
results = qfleet.sweep(
    ["CartPole-v1", "Acrobot-v1"],
    seeds=[1, 2, 3],
    learner={"aux_loss": [None, PredictNext]},
    steps=steps,
    eval={"period": steps // 5, "episodes": 10},
    deterministic=True,
    run_dir="runs/predict-next",
)
qfleet.report(
    results,
    out=["curves.pdf", "scores.tex"],
    labels={
        "Baseline": {"learner.aux_loss": None},
        "With prediction": {"learner.aux_loss": PredictNext},
    },
    curve="evaluation",
)
