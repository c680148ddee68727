# The default for pictures from anything but Atari. Their rewards can be of any size, so they are
# neither clipped nor put into bins.
preset: atari
actor:
  clip_rewards: false
  temperature: 0
learner:
  loss: huber
  lr: 5e-4
