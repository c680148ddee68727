# Mnih et al. 2013, "Playing Atari with Deep Reinforcement Learning", Algorithm 1.
steps: 10_000_000
eval:
  period: 250_000
actor:
  epsilon_steps: 1_000_000
  epsilon_end: 0.1
  clip_rewards: true
replay:
  ratio: 32
learner:
  network: dqn2013
  loss: squared
  batch_size: 32
  optimiser: rmsprop
  lr: 2.5e-4  # the paper gives none, so these two are those of 2015
  adam_eps: 9.765625e-6
  target_period: 1
