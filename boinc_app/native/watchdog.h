// Obeys the client while the main loop cannot look: inside a long batch, or while data is loading.
//
// It runs on a computing thread after every tenth of a second of CPU time. A thread that naps in
// it blocks the signal, so the next tick stops another, until all nap. BOINC's own timer and its
// signal, SIGALRM, are left alone.
#pragma once

#include <csignal>
#include <ctime>
#include <sys/time.h>
#include <unistd.h>

#include "boinc_api.h"
#include "error_numbers.h"

namespace watchdog {

constexpr int TICKS_PER_SECOND = 10;
constexpr int EXIT_STALLED = 3;  // As in exact_core/exit_status.py.

inline volatile sig_atomic_t quit_is_in_hand = 0;
inline volatile sig_atomic_t ticks_since_progress = 0;
inline int ticks_since_quit = 0;
inline int stall_ticks = 0;

inline bool must_quit() { return boinc_status.quit_request || boinc_status.no_heartbeat; }

// The main loop calls this too, since waiting for a GPU takes no CPU time.
inline void pause_or_abort() {
    const timespec nap = {0, 50'000'000};
    while (boinc_status.suspended && !boinc_status.abort_request && !must_quit()) {
        nanosleep(&nap, nullptr);
    }
    if (boinc_status.abort_request) _exit(EXIT_ABORTED_BY_CLIENT);
}

inline void tick(int) {
    pause_or_abort();
    // The main loop gets a second to take over and save. After that, the last checkpoint stands.
    if (must_quit() && !quit_is_in_hand && ++ticks_since_quit > TICKS_PER_SECOND) _exit(0);
    if (++ticks_since_progress > stall_ticks) {
        const char reason[] = "The job has stalled: it uses the CPU but makes no progress.\n";
        [[maybe_unused]] auto written = write(STDERR_FILENO, reason, sizeof reason - 1);
        _exit(EXIT_STALLED);
    }
}

// Starts BOINC's runtime, with the watchdog in place of its own way of stopping the process.
inline int start_with_boinc(int stall_seconds) {
    stall_ticks = stall_seconds * TICKS_PER_SECOND;
    BOINC_OPTIONS options;
    boinc_options_defaults(options);
    options.direct_process_action = 0;

    // BOINC's timer thread inherits this mask. It must never nap in `tick`, or nothing would wake.
    sigset_t ticks;
    sigemptyset(&ticks);
    sigaddset(&ticks, SIGVTALRM);
    pthread_sigmask(SIG_BLOCK, &ticks, nullptr);
    const int failure = boinc_init_options(&options);
    pthread_sigmask(SIG_UNBLOCK, &ticks, nullptr);
    if (failure) return failure;

    struct sigaction action = {};
    action.sa_handler = tick;
    action.sa_flags = SA_RESTART;
    const timeval period = {0, 1'000'000 / TICKS_PER_SECOND};
    const itimerval timer = {period, period};
    return sigaction(SIGVTALRM, &action, nullptr) || setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

}  // namespace watchdog
