# The default for pictures of discrete states, such as a rendered FrozenLake. One frame tells the
# whole state, so the earlier ones are played down: they would only be learned by heart.
steps: 160_000
eval:
  episodes: 500
  seconds: 10
  period: 80_000
actor:
  epsilon_steps: 30_000
  epsilon_end: 0.2
replay:
  ratio: 4
learner:
  network: small
  hidden: 64
  centre: true
  motion_gain: 0.02
  layer_norm: true
  dueling: true
  loss: squared
  normalise: true
  lr: 5e-4
  lr_half_life: 1500
  target_period: 20
  average: 400
