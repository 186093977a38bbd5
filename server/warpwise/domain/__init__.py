"""Plain frozen data that the other packages pass to each other."""
