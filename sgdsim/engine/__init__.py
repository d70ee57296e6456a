"""Runs many chains of any problem, under any method."""
