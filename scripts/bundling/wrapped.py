"""A bundle that runs under BOINC's stock wrapper, for any target."""

from pathlib import Path

from bundling import licences
from bundling.commands import ROOT, run
from bundling.freezing import freeze, oldest_glibc_for, zipped
from bundling.targets import Linux, Target
from daemons.boinc.suite import wrapped_plan_class
from daemons.install.bundle import Bundle, content_tag
from exact_core.formats.preamble import ARITHMETIC_VERSION

_SOURCES = ROOT / "boinc_app" / "wrapper"
# From this version on, the client treats all apps alike; every wrapper since 2015 has it.
_API_VERSION = "7.5.0"


def build_wrapped(target: Target, work: Path) -> tuple[Bundle, list[bytes]]:
    """The bundle, and the contents of its files."""
    is_linux = isinstance(target, Linux)
    launcher_file = _build_launcher(target, work)
    script = target.packages / "boinc_app" / "wrapper" / "main.py"
    frozen = freeze(target.python(), script, work, *(["--strip"] if is_linux else []))
    frozen = frozen.rename(work / "runtime")
    # This fails if a module that the app imports was left out.
    run("env", f"--chdir={work}", *target.emulator(), launcher_file, "--help")
    suppliers = licences.from_conda(target.prefix, licences.shared_libraries(frozen))
    licences.copy_licences(frozen, [*suppliers, *licences.from_debian({target.c_library})])
    launcher, runtime = launcher_file.read_bytes(), zipped(frozen, under=frozen.name)
    job_description = (_SOURCES / "job.xml").read_bytes()
    bundle = Bundle(
        format=2,
        arithmetic=ARITHMETIC_VERSION,
        platform=target.boinc_platform,
        plan_class=wrapped_plan_class(target.name),
        glibc=oldest_glibc_for(frozen) if is_linux else None,
        cpu_features=target.cpu_features,
        api_version=_API_VERSION,
        launcher=f"exact_launcher_{content_tag(launcher)}{target.program_suffix}",
        runtime=f"exact_runtime_{content_tag(runtime)}.zip",
        job_description=f"exact_job_{content_tag(job_description)}.xml",
    )
    return bundle, [launcher, runtime, job_description]


def _build_launcher(target: Target, work: Path) -> Path:
    launcher = work / f"launcher{target.program_suffix}"
    flags = "-O1", "-s", "-static", "-Wall", "-Werror"
    run(target.compiler(), *flags, _SOURCES / "launcher.c", "-o", launcher, SOURCE_DATE_EPOCH="0")
    return launcher
