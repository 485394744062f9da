"""A stand-in for CuPy and a GPU. It tests logic, memory safety and races, and says nothing of speed."""
