"""From device code to PTX and a cubin, through NVRTC."""
