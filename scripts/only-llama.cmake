# llama-cpp-python forces on llama.cpp's "common" library, and never loads it. A plain variable hides the forced one.
set(LLAMA_BUILD_COMMON OFF)
