"""Other trainers on the work of `benchmarks.speed`. They run in an environment of their own."""
