# Laid over the automatic preset where a step takes about a tenth of a second or more. Steps are
# then scarce and updates are free, so learning starts early and each step is trained on often.
hang_seconds: 600
eval:
  episodes: 10
  period: 10_000
actor:
  envs: 8
  chunk_steps: 2
  epsilon_steps: 2000
replay:
  warmup: 100
  ratio: 128
learner:
  publish_period: 4
