# The default for pixels from anything but Atari, such as a rendered FrozenLake.
steps: 100_000
eval:
  episodes: 200
  period: 50_000
actor:
  chunk_steps: 32
  epsilon_steps: 40_000
  epsilon_end: 0.1
replay:
  ratio: 6
learner:
  network: small
  centre: true
  layer_norm: true
  dueling: true
  loss: squared
  lr: 5e-4
  lr_half_life: 2000
  target_period: 30
  average: 200
