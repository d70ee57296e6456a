"""Step-size rules compared on the same samples, and the problems to compare them on."""
