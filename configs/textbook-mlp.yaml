# The textbook's second network. It gives no size, so that is ours too.
preset: textbook-linear
learner:
  network: mlp
  hidden: 8
