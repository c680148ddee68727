# Hessel et al. 2018, "Rainbow", with the numbers of DeepMind's DQN Zoo.
preset: nature
actor:
  epsilon_start: 0
  epsilon_end: 0
replay:
  warmup: 20_000
  n_step: 3
  priority_alpha: 0.5
  priority_beta: 0.4
  priority_beta_steps: 50_000_000
learner:
  dueling: true
  double: true
  noisy: true
  loss: c51
  max_value: 10.2  # which puts the outermost of the 51 atoms at 10
  optimiser: adam
  lr: 6.25e-5
  adam_eps: 1.5625e-4
  max_grad_norm: 10
  target_period: 2000
