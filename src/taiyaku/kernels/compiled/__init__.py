"""CPU kernels for inference that need neither torch nor the GIL."""
