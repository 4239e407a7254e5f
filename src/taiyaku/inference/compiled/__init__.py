"""The default backend on a CPU: int8 kernels that run a program traced from the torch modules."""
