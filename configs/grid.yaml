# The default for environments that show small grids. An update costs more than for numbers.
preset: vector
eval:
  period: 50_000
actor:
  envs: 16
replay:
  capacity: 200_000
  ratio: 8
  priority_alpha: 0.5
learner:
  double: false
  gamma: 0.99
  batch_size: 128
  lr: 1e-3
  lr_half_life: 20_000
  target_period: 50
  publish_period: 16
