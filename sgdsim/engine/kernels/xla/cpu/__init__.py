"""What makes the `xla` kernel fast on a CPU. ``benchmarks kernels`` shows what each part gains."""
