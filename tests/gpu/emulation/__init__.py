"""A stand-in for CuPy and a GPU. It tests logic and memory safety, and says nothing of speed or races."""
