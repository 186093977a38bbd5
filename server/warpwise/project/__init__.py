"""The files around the one being analysed: their index, and the flags that build them."""
