"""The migration that writes out what stored federations left to the defaults."""

import json

from sqlalchemy import select

from exact_boinc.store.migrations.explicit_federations import explicit
from exact_boinc.store.tables import studies
from tests.support.federations import quick_federation


def definition_in(store):
    return json.loads(store.read(lambda it: it.scalar(select(studies.c.definition))))


def test_what_a_federation_states_is_kept(store, tmp_path):
    changes = {"share": "model", "hidden": "3,3", "privacy": {"clip": 1}}
    quick_federation(store, tmp_path, **changes)
    assert explicit(definition_in(store)) == definition_in(store)


def test_a_federation_without_the_later_keys_gets_the_papers_meta_loss():
    stated = explicit({"settings": {"rounds": 2, "training": {"episodes": 3}}})
    assert stated["settings"]["training"] == {"episodes": 3, "meta_loss": "training"}
    assert stated["settings"]["share"] == "optimizer"
    assert (stated["first"], stated["noise"], stated["noisy"]) == (None, None, [])
