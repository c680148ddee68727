# Horgan et al. 2018, "Distributed Prioritized Experience Replay".
steps: 50_000_000
actors: 8
eval:
  period: 250_000
actor:
  envs: 4
  epsilon_ladder: true
  priorities: true
  clip_rewards: true
replay:
  capacity: 2_000_000
  warmup: 50_000
  ratio: 0.8
  slack: 4096
  n_step: 3
  priority_alpha: 0.6
  priority_beta: 0.4
learner:
  network: nature
  dueling: true
  double: true
  loss: squared  # the paper's has a factor of 1/2, so epsilon is 4 times its own, and the norm twice
  batch_size: 512
  optimiser: rmsprop
  lr: 6.25e-5
  adam_eps: 6e-7
  max_grad_norm: 80
  target_period: 2500
  publish_period: 8
