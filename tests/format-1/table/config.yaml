env: GridWorld-v0
seed: 0
steps: null
minutes: null
episodes: 100
target_return: null
step_limit: null
lake:
  rows: null
  slippery: null
  hole_penalty: 0.0
eval:
  episodes: 10
  period: 100000
  share: 0.1
tabular:
  rule: rescaled
  alpha: 0.1
  visit_scale: 0.02
  explore: epsilon
  epsilon_decay: 0.999
  epsilon_end: 0.2
  k: 1000.0
  gamma: 0.99
  initial_value: 0.0
