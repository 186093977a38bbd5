"""Fine-tunes a LoRA adapter with torch, on the very GGUF weights that llama.cpp runs."""
