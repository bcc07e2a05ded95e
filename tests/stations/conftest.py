"""Shared fixtures. They import lazily, because pytest may load this file before Django's setup."""

import pytest


@pytest.fixture
def network(db):
    from stations.services import configuration

    return configuration.get_or_create_network("River")


@pytest.fixture
def reviewer(network):
    from stations.models import Role
    from tests.stations.helpers import create_member

    return create_member(network, Role.REVIEWER)
