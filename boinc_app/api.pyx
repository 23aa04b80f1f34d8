# distutils: language = c++
"""The few calls of libboinc_api that the app needs. Only the bundle's build compiles this."""

import os
import sys
from pathlib import Path

from libcpp.string cimport string

cdef extern from "boinc_api.h":
    int boinc_resolve_filename_s(const char *name, string &path)
    int boinc_fraction_done(double fraction)
    double boinc_get_fraction_done()
    int boinc_time_to_checkpoint()
    int boinc_checkpoint_completed()
    int boinc_temporary_exit(int seconds, const char *reason)
    int boinc_finish(int status)

cdef extern from "native/watchdog.h" namespace "watchdog":
    int quit_is_in_hand
    int ticks_since_progress
    bint must_quit()
    void pause_or_abort()
    int start_with_boinc(int stall_seconds)


def connect(int stall_seconds):
    """Connects to the client.

    From here on stderr goes to the slot, and suspend and abort are obeyed unasked.
    """
    failure = start_with_boinc(stall_seconds)
    if failure:
        raise RuntimeError(f"BOINC's runtime did not start: error {failure}")


def resolve(str open_name):
    """The file behind a name of the workunit's templates."""
    cdef string path
    boinc_resolve_filename_s(open_name.encode(), path)
    return Path(os.fsdecode(<bytes>path))


def report_progress(double fraction):
    global ticks_since_progress
    if fraction != boinc_get_fraction_done():
        ticks_since_progress = 0
    boinc_fraction_done(fraction)


def accept_quit():
    """Returns whether the client asked for a quit, or died. The caller must then save and quit."""
    global quit_is_in_hand
    pause_or_abort()
    quit_is_in_hand = must_quit()
    return bool(quit_is_in_hand)


def quit():
    """Exits without `finish`, so that the client starts the task again."""
    sys.exit(0)


def checkpoint_if_due(save):
    if boinc_time_to_checkpoint():
        save()
        boinc_checkpoint_completed()


def postpone(int seconds, str reason):
    """Exits; the client shows the reason and starts the task again later."""
    boinc_temporary_exit(seconds, reason.encode())


def finish(int status):
    """Exits, and ends the task. Output files must be closed by now."""
    boinc_finish(status)
