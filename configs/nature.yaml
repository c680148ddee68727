# Mnih et al. 2015, "Human-level control through deep reinforcement learning", with the numbers of
# DeepMind's DQN Zoo.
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
  optimiser: rmsprop
  lr: 2.5e-4
  adam_eps: 9.765625e-6  # 0.01 / 32², since the loss is the batch's mean and not its sum
  target_period: 2500
