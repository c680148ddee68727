# The default for Atari games on a GPU: the CPU's recipe, with a larger network and large batches,
# and with room for many actors. It has not been tuned on a GPU.
preset: atari
eval:
  period: 2_000_000
actor:
  envs: 16
  epsilon_steps: 100_000
replay:
  warmup: 20_000
  ratio: 4
  slack: 16_384
learner:
  network: nature
  batch_size: 512
  lr: 5e-4
  target_period: 25
  average: 20
