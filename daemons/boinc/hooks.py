"""The two scripts that BOINC's script_validator runs.

It takes exit status 3 as "ask again later", and any other failure as a verdict against the
volunteer. So the scripts pass on only a deliberate verdict; whatever else goes wrong, from a
missing interpreter to a killed process, becomes 3.
"""

import shlex

INIT_HOOK = "exact_validate_init"
COMPARE_HOOK = "exact_validate_compare"

# A status that neither Python nor a shell gives by accident.
REJECTED = 65

_SCRIPT = """\
#!/bin/sh
trap 'exit 3' HUP INT TERM
{command}
case $? in
    0) exit 0 ;;
    {verdict}) exit 1 ;;
    *) exit 3 ;;
esac
"""


def hook_scripts(python: str) -> dict[str, str]:
    """The text of each script by its name in `bin/`; `python` has the suite installed."""
    check = f'{shlex.quote(python)} -m daemons.validator "${{0%/*}}/.." "$@"'
    return {
        INIT_HOOK: _SCRIPT.format(command=check, verdict=REJECTED),
        COMPARE_HOOK: _SCRIPT.format(command='cmp -s -- "$1" "$2"', verdict=1),
    }
