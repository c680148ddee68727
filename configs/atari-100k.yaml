# The Atari-100k benchmark (Kaiser et al. 2020): 100,000 steps without sticky actions, and then the
# final policy on 100 episodes. Steps are what is scarce, so each is trained on more.
preset: atari
steps: 100_000
sticky: 0
eval:
  episodes: 100
  share: 0
  pick_best: false
replay:
  ratio: 16
  warmup: 2000
  slack: 256
