"""Times statrs_py beside its peers. `python -m benchmarks --help` lists the options."""
