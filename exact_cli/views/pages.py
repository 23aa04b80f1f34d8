"""The pages of `exact report` and `exact dashboard`. A `live` one updates itself."""

from daemons.master import status
from daemons.master.federation import status as federation_status
from daemons.master.federation.federation import list_federations, open_federation
from daemons.master.search import list_searches, open_search
from daemons.store.database import Store
from exact_cli.kinds import kind_of
from exact_cli.views.federation.page import federation_page
from exact_cli.views.rendering import render
from exact_cli.views.search.page import search_page


def report_page(store: Store, name: str, *, live: bool = False, test_all: bool = False) -> str:
    if kind_of(store, name) == "federation":
        return federation_page(open_federation(store, name), live=live)
    return search_page(open_search(store, name), live=live, test_all=test_all)


def index_page(store: Store) -> str:
    searches = [status.status(search, test=False) for search in list_searches(store)]
    federations = list(map(federation_status.status, list_federations(store)))
    return render("index.html", searches=searches, federations=federations, live=True)
