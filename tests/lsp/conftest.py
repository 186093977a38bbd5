"""Two servers that the tests share, since each is slow to start."""

import pytest

from tests.lsp.client import EXTENDED_CAPABILITIES, PATIENT_CAPABILITIES, Client


def serving(capabilities, tmp_path_factory):
    return Client(None, capabilities, {"WARPWISE_HOME": str(tmp_path_factory.mktemp("home"))})


def lent(server):
    handlers = server.answer, server.review, server.before_edit
    yield server
    server.answer, server.review, server.before_edit = handlers
    for uri in list(server.texts):
        server.close(uri)
    server.hints("file:///closed.cu")
    server.received.clear()


@pytest.fixture(scope="session")
def plain_server(tmp_path_factory):
    with serving(PATIENT_CAPABILITIES, tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="module")
def extended_server(tmp_path_factory):
    with serving(EXTENDED_CAPABILITIES, tmp_path_factory) as server:
        yield server


@pytest.fixture
def client(plain_server):
    yield from lent(plain_server)


@pytest.fixture
def extended(extended_server):
    """A client that has opted in to docs/protocol.md."""
    yield from lent(extended_server)
