"""The kernel that XLA compiles, in one form for a CPU and another for accelerators."""
