"""Why the volunteers' app failed, as the server reads it in a task's exit status."""

from enum import IntEnum


class ExitStatus(IntEnum):
    FAILED = 1
    STALLED = 3
    NO_PRIVATE_FILE = 4
    NOT_A_SILO_FILE = 5
    NOT_AS_AGREED = 6
    WRONG_ARITHMETIC = 7
    PAST_PRIVACY_LIMIT = 8
    UNUSABLE_GPU = 9


# BOINC's wrapper has one status for every failure, so the server goes by these words in stderr.
UNUSABLE_GPU_WORDS = "the GPU cannot be used"
