# The default for `tabular`.
episodes: 12_000
eval:
  episodes: 300
  seconds: 10
  period: 100_000
