"""`qfleet sweep`: games by seeds by settings."""
