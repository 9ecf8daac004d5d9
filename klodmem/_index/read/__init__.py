"""Reading the index, from one consistent snapshot."""
