"""`eval`, `play` and `export`, and their drawing."""
