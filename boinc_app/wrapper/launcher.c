/* The wrapper's task must be one of the app version's signed files, which the unpacked app is not.
 * This starts the app, and sees that it never outlives the wrapper. */
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
#include <windows.h>

int main(void) {
    /* Children join this job, and are killed with it when this process ends. */
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, GetCurrentProcess());

    STARTUPINFOW startup;
    PROCESS_INFORMATION app;
    GetStartupInfoW(&startup);
    if (!CreateProcessW(L"runtime\\exact_app.exe", GetCommandLineW(), NULL, NULL, TRUE, 0, NULL,
                        NULL, &startup, &app)) {
        fprintf(stderr, "cannot start the app: error %lu\n", GetLastError());
        return EXIT_FAILURE;
    }
    DWORD status = EXIT_FAILURE;
    WaitForSingleObject(app.hProcess, INFINITE);
    GetExitCodeProcess(app.hProcess, &status);
    return (int)status;
}

#else
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char **arguments) {
    static char program[] = "runtime/exact_app";
    (void)count;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* The wrapper's own SIGTERM cannot end a suspended app. */
    chmod(program, 0755);             /* Some wrappers unzip without permissions. */
    setenv("LD_LIBRARY_PATH", "runtime/_internal", 1);
    arguments[0] = program;
    execv(program, arguments);
    perror("cannot start the app");
    return EXIT_FAILURE;
}
#endif
