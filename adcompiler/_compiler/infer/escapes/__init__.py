"""Has Python run what cannot be typed, in place, while typed code goes on around it."""
