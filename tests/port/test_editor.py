import pytest

from tests.lsp.client import EXTENDED_CAPABILITIES, PATIENT_CAPABILITIES, TIMEOUT_S, Client

SOURCE = """\
int limit = 3;

void add(const float *x, float *y, int n) {
    for (int i = 0; i < n; i++)
        y[i] += x[i];
}

void smooth(float *x, int n) {
    for (int i = 1; i < n; i++)
        x[i] = (x[i] + x[i - 1]) / 2;
}
"""
SETTINGS = {"maxCandidates": 1, "useModel": False, "budget": 1}
CREATING = {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True, "resourceOperations": ["create"]}}
}


class Creating(Client):
    def _apply(self, params):
        return {"applied": True}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Client(SETTINGS, PATIENT_CAPABILITIES, {"WARPWISE_HOME": str(tmp_path_factory.mktemp("home"))}) as server:
        yield server


def run_action(client, uri, words):
    action = client.actions(uri, words)[0]
    client.execute(action["command"]).result(TIMEOUT_S)
    return action["title"]


def test_the_action_ends_in_one_versioned_edit_after_the_user_has_agreed(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", SOURCE)
    assert client.actions(uri, "int limit") == []
    assert run_action(client, uri, "y[i] +=") == "Port this function to CUDA"
    question = client.all("window/showMessageRequest")[-1]["message"]
    assert "With transfers" in question and "`y` does not overlap" in question and "cost more" in question
    edit = client.all("workspace/applyEdit")[-1]["edit"]
    assert [each["textDocument"] for each in edit["documentChanges"]] == [{"uri": uri, "version": 1}]
    assert client.texts[uri].startswith("#include") and client.texts[uri].endswith(SOURCE.partition("}\n")[2])
    assert len(client.hints(uri)) == 1 and client.actions(uri, "void add(") == []
    run_action(client, uri, "void smooth")
    assert "smooth is not ported" in client.message("true dependence") and client.versions[uri] == 2


def test_an_editor_that_can_neither_ask_nor_create_a_file_still_gets_its_port(client, tmp_path, monkeypatch):
    def refuse(_question):
        raise NotImplementedError

    monkeypatch.setattr(client, "answer", refuse)
    uri = client.open(tmp_path / "a.c", SOURCE)
    run_action(client, uri, "void add")
    assert not (tmp_path / "a.cu").exists()
    assert run_action(client, uri, "void add").startswith("Apply the port, although")
    assert 'extern "C" void add(' in (tmp_path / "a.cu").read_text() and client.texts[uri] == SOURCE


def test_a_client_with_our_extensions_reviews_the_new_file_and_creates_it(tmp_path):
    with Creating(SETTINGS, EXTENDED_CAPABILITIES | CREATING) as client:
        client.run("port", client.open(tmp_path / "a.cpp", SOURCE), function="add")
        (review,), (edit,) = map(client.all, ("warpwise/reviewRewrite", "workspace/applyEdit"))
    creating, filling = edit["edit"]["documentChanges"]
    assert (creating["kind"], creating["uri"]) == ("create", (tmp_path / "a.cu").as_uri())
    assert creating["options"]["overwrite"] is False
    assert review["files"] == [{"uri": creating["uri"], "before": "", "after": filling["edits"][0]["newText"]}]
    assert review["kind"] == "port" and not (tmp_path / "a.cu").exists()
