"""The libraries of rare formats, which are installed only on request."""

from importlib.util import find_spec

from exact_core.errors import DataError

# Each extra of the package, with its format's name and its module.
EXTRAS = {
    "dicom": ("DICOM", "pydicom"),
    "fits": ("FITS", "astropy"),
    "heif": ("HEIC", "pillow_heif"),
    "hdf5": ("HDF5", "h5py"),
    "matlab": ("MATLAB", "scipy"),
    "parquet": ("Parquet", "pyarrow"),
}


class MissingExtraError(DataError):
    """The files may be fine, but their format's library is not installed."""


def require(extra: str) -> None:
    name, module = EXTRAS[extra]
    if find_spec(module) is None:
        raise MissingExtraError(f'{name} files need {module}: pip install "exact-boinc[{extra}]"')
