# The textbook's first network: one 16 x 4 matrix, updated on each step as it happens.
# The book gives the loss, the optimiser and the budget. Gamma, epsilon and the penalty are ours.
deterministic: true
episodes: 4000
step_limit: 1000
lake:
  hole_penalty: 1
eval:
  episodes: 500
  period: 100_000_000  # the final policy is the one that is scored
actor:
  envs: 1
  chunk_steps: 1
  epsilon_steps: 30_000
  epsilon_end: 0.01
replay:
  capacity: 1
  warmup: 0
  ratio: 1
learner:
  network: linear
  loss: squared
  batch_size: 1
  lr: 1e-3
  target_period: 1
  publish_period: 1
