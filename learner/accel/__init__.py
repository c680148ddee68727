"""Speed-ups that change no result. A reader of the algorithm may skip them."""
