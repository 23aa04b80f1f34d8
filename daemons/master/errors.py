"""What the master refuses."""

from exact_core.errors import ExactError, FormatError


class SearchError(ExactError):
    """A request does not suit a search as it stands."""


class ResultError(FormatError):
    """A result is malformed, answers another job, or claims a score that its weights do not get."""
