# The default for Atari games: one recipe for all of them, chosen for learning per second on a CPU.
minutes: 10
eval:
  period: 250_000
actor:
  envs: 12
  epsilon_steps: 15_000
  clip_rewards: true
  life_ends_target: true
replay:
  ratio: 4
  slack: 1024
  n_step: 5
  priority_alpha: 0.8
learner:
  network: small
  centre: true
  layer_norm: true
  dueling: true
  loss: hl-gauss
  lr: 1e-3
  adam_eps: 1e-5
  target_period: 50
  average: 50
