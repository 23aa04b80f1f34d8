"""What the suite needs in config.xml: project settings, a fair feeder, and its own daemons."""

import re
import socket
from collections.abc import Iterator
from itertools import chain
from pathlib import PurePath

from daemons.boinc import suite
from daemons.boinc.project import Project
from daemons.install.changes import Change
from daemons.install.plan_classes import has_threads
from daemons.install.web_user import BOINC_DEFAULT, find_web_user
from daemons.install.xml_file import Element, XmlFile, is_on, text_of

SWITCHES = {
    "one_result_per_user_per_wu": "or one volunteer could confirm their own result",
    "resend_lost_results": "so that a client gets back the tasks it lost",
    "send_result_abort": "so that cancelled jobs stop running",
    "cache_md5_info": "or create_work hashes the data set for every job",
    "enable_assignment": "so that a job can be pinned to the host that has its data",
}
CONTACT_SECONDS = 600
THIS_HOST = socket.gethostname().partition(".")[0]

# A GPU is soon through a job of the usual size, so the next ones must be at hand.
_GPU_QUEUE = 4
# Limits, as their tags and texts in a row.
_FOR_ALL_CPUS, _FOR_EACH_CPU = "cpu_limit jobs 1", "cpu_limit jobs 1 per_proc"
_FOR_EACH_GPU = f"gpu_limit jobs {_GPU_QUEUE} per_proc"
_OUR_LIMITS = _FOR_ALL_CPUS, _FOR_EACH_CPU, "total_limit jobs 1"  # The last is an earlier one's.


def config_changes(project: Project) -> Iterator[Change]:
    file = XmlFile(project.config_file, "boinc")
    _edit_settings(project, file, file.child(file.root, "config"))
    _edit_daemons(file, file.child(file.root, "daemons"))
    return chain(_hoarding_changes(project), file.changes())


def program_of(entry: Element) -> str:
    """Returns the name of the program that a `<daemon>` runs."""
    return PurePath(*text_of(entry, "cmd").split()[:1]).name


def _hoarding_changes(project: Project) -> Iterator[Change]:
    """Lets a host hold no more than it can run, since a waiting job grows stale.

    The scheduler counts tasks and not their threads, so only a single CPU task suits every host.
    An operator's limit stays.
    """
    file, name = XmlFile(project.root / "config_aux.xml", "config"), suite.CNN_APP.name
    limits = file.child(file.root, "max_jobs_in_progress")
    per_cpu = not has_threads(project)
    wanted = f"{_FOR_EACH_CPU if per_cpu else _FOR_ALL_CPUS} {_FOR_EACH_GPU}"
    for app in limits.findall("app"):
        if text_of(app, "app_name") == name:
            tags = (it for it in app.iter("*") if it.tag not in ("app", "app_name"))
            found = " ".join(" ".join(f"{it.tag} {it.text or ''}" for it in tags).split())
            is_ours = found.removesuffix(f" {_FOR_EACH_GPU}") in _OUR_LIMITS
            if found == wanted or not is_ours:
                return iter(())
            file.remove(app)
    app = file.append(limits, "app")
    file.set(app, "app_name", name)
    for tag, jobs, is_for_each in ("cpu_limit", 1, per_cpu), ("gpu_limit", _GPU_QUEUE, True):
        file.set(limit := file.append(app, tag), "jobs", str(jobs))
        if is_for_each:
            file.append(limit, "per_proc")
    cpus = "each of its CPUs" if per_cpu else "all its CPUs"
    file.note(f"let a host hold one task of {name} for {cpus}, and {_GPU_QUEUE} for each GPU")
    return file.changes()


def _edit_settings(project: Project, file: XmlFile, settings: Element) -> None:
    def put(name: str, value: str, reason: str) -> None:
        file.set(settings, name, value)
        file.note(f"set <{name}> to {value}, {reason}")

    # make_project takes the name from the resolver, but bin/start from the kernel.
    if text_of(settings, "host") == "localhost" != THIS_HOST:
        put("host", THIS_HOST, "or bin/start starts no daemon")
    for name, reason in SWITCHES.items():
        if not is_on(settings, name):
            put(name, "1", reason)
    if not text_of(settings, "next_rpc_delay"):
        put("next_rpc_delay", str(CONTACT_SECONDS), "or idle clients stay away for up to a day")
    user = find_web_user(project)
    if user and user.pw_name != project.setting("httpd_user", BOINC_DEFAULT):
        put("httpd_user", user.pw_name, "or antique_file_deleter fails")


def _edit_daemons(file: XmlFile, daemons: Element) -> None:
    entries = daemons.findall("daemon")
    for entry in entries:
        command = text_of(entry, "cmd")
        if program_of(entry) == "feeder" and "-allapps" not in command:
            file.set(entry, "cmd", f"{command} --allapps")
            file.note("start the feeder with --allapps, or one app's backlog blocks the others")
        elif program_of(entry) == suite.STOCK_VALIDATOR and suite.INIT_HOOK in command:
            file.set(entry, "cmd", f"{suite.VALIDATOR} {command.split(maxsplit=1)[1]}")
            file.note(f"run `{command}` through {suite.VALIDATOR}, which is quicker")

    by_pid_file = {text_of(entry, "pid_file"): entry for entry in entries}
    for daemon in suite.DAEMONS:
        found = by_pid_file.get(f"{daemon.name}.pid")
        if found is None:
            # Entries that run one program share a lock unless each has its own output.
            added = file.append(daemons, "daemon")
            file.set(added, "cmd", daemon.command)
            file.set(added, "output", f"{daemon.name}.log")
            file.set(added, "pid_file", f"{daemon.name}.pid")
            file.note(f"add the daemon `{daemon.command}`")
        elif not _essentials(daemon.command) <= _essentials(text_of(found, "cmd")):
            file.note(f"replace the daemon `{text_of(found, 'cmd')}` by `{daemon.command}`")
            file.set(found, "cmd", daemon.command)


def _essentials(command: str) -> set[str]:
    """Returns a command's words without its log level.

    An operator may change that level and add options, and an upgrade keeps those.
    """
    return set(re.sub(r"\s-d\s+\d+", "", command).split())
