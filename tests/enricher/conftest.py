"""`site` is one test's database and index. `enricher(**settings)` is the daemon, set up for it."""

import pytest

from tests.enricher.site import Site


@pytest.fixture
def site(couchdb, es_url, name):
    site = Site(couchdb.url, es_url, name)
    yield site
    site.clear_away()


@pytest.fixture
def enricher(site, daemon):
    return lambda **settings: daemon("enricher", **site.settings | settings)


@pytest.fixture
def syncer(enricher):
    return lambda **settings: enricher(mode="sync", **settings)


@pytest.fixture
def copier(syncer):
    return syncer(key_field="_id", fill={})


@pytest.fixture
def only_full(size):
    """For a rarer case that takes many launches."""
    if size(True, False):
        pytest.skip("needs --full")
