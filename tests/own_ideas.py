"""A researcher's module."""

import torch
from torch import nn


def tanh(shape):
    return nn.Sequential(nn.Linear(shape[0], 6), nn.Tanh())


class Rectified(nn.Linear):
    """It has the weights of `tanh`, and its activation does not show when it is printed."""

    def forward(self, input):
        return super().forward(input).relu()


def relu(shape):
    return nn.Sequential(Rectified(shape[0], 6), nn.Identity())


def coarse():
    return nn.Sequential(nn.Conv2d(4, 4, 12, 12), nn.BatchNorm2d(4), nn.Dropout(0.1))


def absolute(output, target, support):
    return (output.squeeze(1) - target.mean()).abs()


class PredictReward(nn.Module):
    def __init__(self, features, actions):
        super().__init__()
        self.linear = nn.Linear(features, 1)

    def forward(self, batch, features):
        error = self.linear(features).squeeze(1) - batch.reward
        return error.square().mean(), {"error": error.abs(), "one": 1.0}


def small_features(batch, features):
    return features.square().mean()


def mistyped(batch, features):
    return batch.rewards.mean()


class CountingSGD(torch.optim.Optimizer):
    """It keeps Python numbers, in its state and in its group."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr, "turn": 0})

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        group["turn"] += 1
        for each in group["params"]:
            self.state[each]["step"] = step = self.state[each].get("step", 0) + 1
            each -= group["lr"] * each.grad / (step + group["turn"])
