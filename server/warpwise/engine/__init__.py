"""The use cases, with plain data in and out. Front ends call them through `jobs.py`, in a worker."""
