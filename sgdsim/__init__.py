"""A fast Monte Carlo simulator for SGD."""
