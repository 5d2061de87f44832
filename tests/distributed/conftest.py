import dask
import pytest
from distributed import Client, LocalCluster

# A busy machine must not make a worker look dead or a task look stuck.
PATIENT = {
    "distributed.comm.timeouts.connect": "600s",
    "distributed.comm.timeouts.tcp": "600s",
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
}


@pytest.fixture(scope="package", autouse=True)
def client(tmp_path_factory):
    """Two worker processes, shared by all these tests."""
    folder = {"temporary-directory": str(tmp_path_factory.mktemp("dask"))}
    with (
        dask.config.set(PATIENT | folder),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            # Without a dashboard the scheduler still serves HTTP, by default on a fixed port.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
