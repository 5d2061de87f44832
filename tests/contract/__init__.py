"""What holds for every model in ``tests/models.py``. Copies are tested in ``tests/saving``."""
