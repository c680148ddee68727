# Mnih et al. 2015, "Human-level control through deep reinforcement learning".
steps: 50_000_000
eval:
  period: 250_000
actor:
  epsilon_steps: 1_000_000
  epsilon_end: 0.1
  clip_rewards: true
  life_ends_target: true
replay:
  warmup: 50_000
  ratio: 8
learner:
  network: nature
  loss: huber
  batch_size: 32
  lr: 6.25e-5
  adam_eps: 1.5e-4
  target_period: 2500
