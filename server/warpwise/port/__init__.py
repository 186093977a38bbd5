"""A serial C or C++ function to kernels, a launcher and a drop-in wrapper."""
