"""What each PTX instruction does. `table.py` lists them all."""
