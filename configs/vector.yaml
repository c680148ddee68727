# The default for environments that show vectors, such as CartPole.
steps: 200_000
eval:
  episodes: 20
  period: 10_000
actor:
  envs: 8
  chunk_steps: 32
  epsilon_steps: 20_000
  epsilon_end: 0.05
replay:
  capacity: 100_000
  warmup: 1000
  ratio: 16
  n_step: 10
learner:
  network: mlp
  layer_norm: true
  dueling: true
  loss: squared
  max_value: 120  # for hl-gauss and c51: rewards of 1 a step sum to 100
  batch_size: 128
  lr: 1e-3
  target_period: 20
  average: 100
  publish_period: 16
