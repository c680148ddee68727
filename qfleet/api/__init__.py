"""The Python interface. Each function imports what it needs late, and the commands call it."""
