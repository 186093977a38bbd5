"""Runtime forecasts and verified rewrites for CUDA kernels. The Python modules are internal."""
