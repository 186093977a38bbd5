"""One file a technique. Its docstring is its page in the manual, and the example there runs as a test."""
