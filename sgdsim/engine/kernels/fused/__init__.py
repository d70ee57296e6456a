"""The kernel that replays one chain's traced steps in Dr.Jit, with a thread for each chain."""
