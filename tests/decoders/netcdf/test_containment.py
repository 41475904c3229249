import h5py
import pytest

from rainshed.errors import BadInputError
from tests.netcdf_files import decode


@pytest.mark.parametrize("way", ["storage", "link", "virtual"])
def test_values_in_another_file_are_not_read(tmp_path, way):
    with h5py.File(other := str(tmp_path / "other.h5"), "w") as file:
        file["v"] = [1, 2]
    with h5py.File(tmp_path / "sent.nc", "w") as file:
        group = file.create_group("g")
        if way == "storage":
            group.create_dataset("v", (2,), "u1", external=[(other, 0, 2)])
        elif way == "link":
            group["v"] = h5py.ExternalLink(other, "v")
        else:
            layout = h5py.VirtualLayout((2,), "i8")
            layout[:] = h5py.VirtualSource(other, "v", (2,))
            group.create_virtual_dataset("v", layout)
    with pytest.raises(BadInputError, match="'g/v' lies in another file"):
        list(decode(tmp_path / "sent.nc"))
