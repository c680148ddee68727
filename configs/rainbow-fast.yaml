# The six parts of Hessel et al. 2018, "Rainbow", at the size and pace of the Atari default, which
# has dueling, priorities and n-step returns already.
preset: atari
actor:
  epsilon_end: 0
  temperature: 0
learner:
  loss: c51
  noisy: true
  double: true
