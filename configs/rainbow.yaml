# The six parts of Hessel et al. 2018, "Rainbow", at the size and pace of the Atari default.
preset: atari
actor:
  epsilon_steps: 4000
  epsilon_end: 0
replay:
  n_step: 5
  priority_alpha: 0.5
learner:
  loss: c51
  noisy: true
  double: true
  dueling: true
