"""scikit-learn's and SciPy's own tests, run from their installed packages on our classes."""
