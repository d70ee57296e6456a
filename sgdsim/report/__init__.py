"""A folder of figures with their numbers, and one HTML page that holds them all."""
