# The default for environments that show numbers, such as CartPole.
steps: 200_000
eval:
  episodes: 20
  seconds: 10
  period: 10_000
actor:
  envs: 8
  chunk_steps: 32
  epsilon_steps: 15_000
  epsilon_end: 0.03
  epsilon_hold: 20
replay:
  capacity: 50_000
  warmup: 1000
  ratio: 32
  n_step: 3
  priority_alpha: 0.5
learner:
  network: mlp
  layer_norm: true
  elu_alpha: 0.2
  dueling: true
  double: true
  loss: squared
  normalise: true
  max_value: 220  # for hl-gauss and c51: rewards of 1 a step sum to 200
  gamma: 0.995
  batch_size: 256
  lr: 2e-3
  lr_half_life: 5000
  target_period: 20
  average: 50
  publish_period: 8
