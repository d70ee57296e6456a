"""One module for each contender, which runs in a process of its own."""
