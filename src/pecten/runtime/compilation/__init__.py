"""How kernels are kept on disk, and all that pecten knows of the inside of Numba."""
