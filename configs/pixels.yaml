# The default for pictures from anything but Atari. Their rewards can be of any size, so they are
# neither clipped nor put into bins, and no temperature would suit them all.
preset: atari
eval:
  seconds: 10
  period: 100_000
actor:
  chunk_steps: 32
  clip_rewards: false
  temperature: 0
replay:
  warmup: 2000
  ratio: 8
  n_step: 3
learner:
  loss: squared
  normalise: true
  gamma: 0.99
  batch_size: 64
  lr: 5e-4
