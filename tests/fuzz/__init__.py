"""Spoils one part of a valid input at a time, and runs it under a cap on memory and time.

Each case must end in a result or an ordinary exception. ``test_fuzz.py`` runs a quick, seeded
sample; ``python -m tests.fuzz --help`` runs more, or repeats one case.
"""
