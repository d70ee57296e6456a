"""Three ways to run a program on a *tile*, which is the chains that one call steps together.

All give the same chains up to rounding. `plain` is the reference, `xla` is tuned for each kind of
device, and `fused` makes the loop over steps a single kernel on an NVIDIA card.
"""
