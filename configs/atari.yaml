# The default for Atari games: one recipe for all of them, chosen for learning per second on a CPU.
minutes: 10
eval:
  period: 250_000
actor:
  envs: 12
  epsilon_steps: 15_000
  epsilon_hold: 100
  temperature: 0.008
  temperature_steps: 1_000_000
  clip_rewards: true
  life_ends_target: true
replay:
  ratio: 4
  slack: 1024
  n_step: 4
  priority_alpha: 0.5
learner:
  network: compact
  centre: true
  motion_gain: 8
  layer_norm: true
  dueling: true
  loss: hl-gauss
  max_value: 30
  bin_growth: 15
  gamma: 0.98
  batch_size: 128
  lr: 1e-3
  lr_half_life: 15_000
  adam_eps: 1e-5
  target_period: 25
  average: 25
  publish_period: 16
