"""Running the loop and storing what comes of it."""
