"""The page for volunteers. It holds no image, label, file name or host."""

import time
from functools import partial
from typing import Any

from sqlalchemy import select

from daemons.boinc import files
from daemons.boinc.accounts import public_names
from daemons.boinc.database import Database
from daemons.boinc.project import Project
from daemons.housekeeping.contributions import finders, helpers
from exact_boinc.reports.rendering import render
from exact_boinc.reports.search.layers import draw_layers
from exact_boinc.store.database import Store
from exact_boinc.store.tables import studies
from exact_boinc.studies import lifecycle
from exact_boinc.studies.lifecycle import AnyStudy
from exact_boinc.studies.search import records
from exact_boinc.studies.search.search import Search
from exact_boinc.studies.volunteers import FEDERATION_DAEMONS, SEARCH_DAEMONS, silent_daemons

_HELPERS_NAMED = 10


def public_studies(store: Store) -> list[tuple[AnyStudy, str]]:
    """Returns the published studies with their descriptions, the newest first."""
    query = select(studies.c.id, studies.c.about).where(studies.c.about.is_not(None))
    rows = store.read(
        lambda connection: connection.execute(query.order_by(studies.c.id.desc())).all()
    )
    return [(it, row.about) for row in rows for it in lifecycle.list_studies(store, id=row.id)]


def write_page(store: Store, database: Database) -> None:
    project = database.project
    entries = store.read(lambda _: [_entry(database, *each) for each in public_studies(store)])
    title = project.setting("long_name", "This project")
    # To the hour, so that the page is seldom written anew, and yet shows when nothing tends it.
    hour = time.time() // 3600 * 3600
    page = render("public.html", project=title, entries=entries, hour=hour, live=False)
    put_page(project, "index.html", page)


def put_page(project: Project, name: str, text: str) -> str:
    """Writes a page if it has changed, and returns its address within the project's web site."""
    path, content = project.public_pages / name, text.encode()
    if not (path.exists() and path.read_bytes() == content):
        path.parent.parent.mkdir(parents=True, exist_ok=True)
        files.stage(path, content)
    return f"{path.parent.name}/{name}"


def _entry(database: Database, study: AnyStudy, about: str) -> dict[str, Any]:
    now = study.progress()
    entry: dict[str, Any] = {
        "name": study.name,
        "kind": study.kind,
        "state": study.state(),
        "about": about,
    }
    needed = SEARCH_DAEMONS if isinstance(study, Search) else FEDERATION_DAEMONS
    entry["silent"] = study.store.read(partial(silent_daemons, wanted=needed))
    if not isinstance(study, Search):
        return entry | {
            "done": now.rounds_done / now.rounds,
            "rounds": (now.rounds_done, now.rounds),
        }
    entry["task"] = study.task
    by_count = now.evaluated / now.budget.genomes if now.budget.genomes else 0
    counts, found_by = helpers(study, database), finders(study, database)
    top = counts.most_common(_HELPERS_NAMED)
    names = public_names(database, [*found_by, *(user for user, _ in top)])
    best = records.best(study)
    genome = best and records.topology(study, best.number)
    return entry | {
        "done": min(max(by_count, now.seconds / now.budget_seconds), 1),
        "networks": now.evaluated,
        "volunteers": len(counts),
        "best": best,
        "layers": draw_layers(genome) if genome and genome.has_layers else None,
        "finders": [names.get(user) for user in found_by],
        "helpers": [(names.get(user), count) for user, count in top],
    }
