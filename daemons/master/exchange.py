"""All that a transport needs of the master, be it local workers, MPI or BOINC."""

from daemons.master.assignments import Assignment, assignment, hand_out
from daemons.master.errors import ResultError, SearchError
from daemons.master.results import Verdict, give_up, in_flight, take_in

__all__ = [
    "Assignment",
    "ResultError",
    "SearchError",
    "Verdict",
    "assignment",
    "give_up",
    "hand_out",
    "in_flight",
    "take_in",
]
