# The default for environments that show small grids. An update costs more than for numbers, and
# a grid is often a partial view, which longer returns cope with better.
preset: vector
eval:
  period: 50_000
actor:
  envs: 16
  epsilon_end: 0.1
  epsilon_hold: 1
replay:
  capacity: 200_000
  ratio: 8
  n_step: 5
learner:
  double: false
  gamma: 0.99
  batch_size: 128
  lr: 1e-3
  lr_half_life: 20_000
  target_period: 50
  publish_period: 16
