# The default for environments that show small grids.
preset: vector
