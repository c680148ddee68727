# The default for pictures from anything but Atari. Their rewards can be of any size, so they are
# neither clipped nor put into bins, and no temperature would suit them all.
preset: atari
actor:
  clip_rewards: false
  temperature: 0
learner:
  loss: huber
  gamma: 0.99
  lr: 5e-4
