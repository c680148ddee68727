# A larger recipe for Atari games, for long runs on a GPU: a larger network, large batches, and the
# longer horizon that many more steps can support. It has not been tuned.
preset: atari
eval:
  period: 2_000_000
actor:
  envs: 16
  epsilon_steps: 100_000
replay:
  warmup: 20_000
  slack: 16_384
learner:
  network: nature
  gamma: 0.99
  batch_size: 512
  lr: 5e-4
  lr_half_life: 100_000
  average: 20
