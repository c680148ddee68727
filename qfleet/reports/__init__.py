"""`qfleet report`: runs, their statistics, and the page."""
