"""The scan on a GPU. It needs only torch, Triton, Numba and NumPy."""
