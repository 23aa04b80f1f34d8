"""Errors whose message is meant for the user, and is shown without a traceback."""


class ExactError(Exception):
    """Something the user can mend; the message names the cause."""


class FormatError(ExactError):
    """A file is damaged, of the wrong kind, or past a limit."""


class GenomeError(ExactError):
    """A graph is not a usable network."""


class DataError(ExactError):
    """A data set cannot be read, or does not suit the network."""


class SettingsError(ExactError):
    """A setting does not exist, has a wrong value, or does not suit the data."""


class DeviceError(ExactError):
    """An OpenCL device cannot do a job, which the CPU still can."""
