import pytest
from hypothesis import HealthCheck, settings

from benchmarks import datasets

# Seeded, and free of deadlines: a test never depends on luck or on the machine's speed.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The loaders of the reference data sets. Skips the test where those are absent."""
    if not datasets.FOLDER.is_dir():
        pytest.skip(f"no reference data in {datasets.FOLDER}")
    return datasets
