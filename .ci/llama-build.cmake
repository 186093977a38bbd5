# Cuts the build of llama.cpp to the library that the tests load, and compiles its model code quickly.
# The arithmetic is in ggml, which keeps full optimisation.
set(LLAMA_BUILD_COMMON OFF)
cmake_language(DEFER CALL target_compile_options llama PRIVATE -O1)
