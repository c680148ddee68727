# The default for environments with discrete states, such as FrozenLake.
# Their rewards are rare and their moves random, so it explores long and averages much.
steps: 200_000
eval:
  episodes: 500
  seconds: 10
  period: 40_000
actor:
  epsilon_steps: 30_000
  epsilon_end: 0.2
replay:
  warmup: 1000
  ratio: 12
learner:
  network: mlp
  hidden: 64
  layer_norm: true
  dueling: true
  loss: squared
  normalise: true
  double: true
  batch_size: 256
  lr: 2e-3
  lr_half_life: 2000
  target_period: 20
  average: 200
