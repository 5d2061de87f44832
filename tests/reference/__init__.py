"""Each algorithm as a textbook would write it, in plain NumPy. Imports nothing of ours."""
