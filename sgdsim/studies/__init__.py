"""The verbs: each takes a problem, runs the engine and returns a result."""
