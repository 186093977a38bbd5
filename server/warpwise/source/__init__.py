"""From the text of a CUDA file to its kernels, their launches and the device code that they reach."""
