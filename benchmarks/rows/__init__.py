"""One module of rows per family. Peers are imported inside the set-up functions."""
