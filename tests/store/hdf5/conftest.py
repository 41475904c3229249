import pytest


@pytest.fixture
def upload(buckets):
    """Gives a local file an s3:// URL on a server at loopback."""
    buckets.makedirs("hdf5", exist_ok=True)

    def put(path):
        buckets.put_file(str(path), f"hdf5/{path.name}")
        return f"s3://hdf5/{path.name}"

    return put
