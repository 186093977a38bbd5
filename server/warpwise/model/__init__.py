"""The local language model: getting it, running it, and what it is asked."""
