"""The requests and notifications of docs/protocol.md."""

import json
import re
import shutil
from urllib.parse import unquote

import pytest

from tests.corpus import ROOT
from tests.kernels import MATMUL, SCALE, TECHNIQUE
from tests.lsp.client import TIMEOUT_S

REQUEST_FAILED = -32803


def documented(method):
    page = (ROOT / "docs" / "protocol.md").read_text().partition(f"## {method} ")[2]
    return json.loads(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])


def assert_has_keys_of(example, given):
    if isinstance(example, dict) and given is not None:
        assert given.keys() == example.keys()
        for key in example:
            assert_has_keys_of(example[key], given[key])
    elif isinstance(example, list) and example:
        for item in given or ():
            assert_has_keys_of(example[0], item)


def test_the_status_has_the_device_the_model_and_the_work(extended, tmp_path):
    extended.open(tmp_path / "a.cu", SCALE)
    status = extended.wait_for("warpwise/status", lambda params: params["work"] == ["Forecasting a.cu"])
    assert_has_keys_of(documented("warpwise/status"), status)
    assert "a100" in [each["key"] for each in status["devices"]] and status["model"]["state"] == "missing"
    for use_model, state in [(False, "off"), (None, "missing")]:
        extended.notify("workspace/didChangeConfiguration", {"settings": {"useModel": use_model}})
        extended.wait_until(lambda state=state: extended.all("warpwise/status")[-1]["model"]["state"] == state)
    extended.wait_until(lambda: extended.all("warpwise/status")[-1]["work"] == [])


def test_a_rewrite_is_reviewed_then_applied_and_the_report_has_its_path(extended, tmp_path):
    uri = extended.open(tmp_path / "a.cu", MATMUL)
    extended.optimize(uri, TECHNIQUE).result(TIMEOUT_S)
    review = extended.wait_for("warpwise/reviewRewrite")
    assert_has_keys_of(documented("warpwise/reviewRewrite"), review)
    assert review["files"] == [{"uri": uri, "before": MATMUL, "after": extended.texts[uri]}]
    assert review["steps"][0]["why"] and review["steps"][0]["gain"] > 1 and not review["cancelled"]
    report = extended.request("warpwise/report", {"uri": uri, "line": 8})
    assert_has_keys_of(documented("warpwise/report"), report)
    assert (report["lastSearch"]["outcome"], report["lastSearch"]["steps"]) == ("applied", review["steps"])


def test_the_report_counts_the_work_and_sweeps_around_the_only_size(extended, tmp_path):
    uri = extended.open(tmp_path / "a.cu", "// warpwise: n=4194304\n" + SCALE.replace("*= 2.0f", "= x[i] * x[i] + 1"))
    (lens, *_) = extended.lenses(uri)
    assert lens["command"] == "warpwise.showReport"
    report = extended.request("warpwise/report", lens["arguments"][0])
    roofline, points = report["roofline"], report["sweep"]["points"]
    assert (roofline["unit"], roofline["evidence"]) == ("FP32", "forecast")
    assert (roofline["flops"], roofline["intensity"]) == pytest.approx((2 << 22, 2 / 8), rel=0.01)
    assert roofline["peakGflops"] == pytest.approx(67_000, rel=0.01)
    assert [(each["x"] >> 19, each["isCurrent"]) for each in points] == [(x, x == 8) for x in (1, 2, 4, 8, 16)]
    assert points[0]["us"] < points[3]["us"] == report["time"]["us"] < points[4]["us"]
    assert report["resources"][0]["isLimit"] and "x[i] * x[i]" in report["lines"][0]["source"]


def test_each_line_of_the_listings_has_its_source_line_in_its_own_file(extended, tmp_path):
    header = tmp_path / "é b.cuh"
    header.write_text("\n__device__ float curve(float x) { return __sinf(x); }\n")
    uri = extended.open(tmp_path / "a.cu", '#include "é b.cuh"\n' + SCALE.replace("*= 2.0f", "= curve(x[i])"))
    answer = extended.request("warpwise/ptx", {"uri": uri})
    assert_has_keys_of(documented("warpwise/ptx"), answer)

    def place(listing, words):
        return next((each["uri"], each["line"]) for each in answer[listing] if words in each["text"])

    assert (place("ptx", "st.global"), place("ptx", "sin.approx")) == ((uri, 4), (header.as_uri(), 2))
    assert place("ptx", ".version") == (None, None)
    if answer["sass"] or shutil.which("nvdisasm"):
        assert place("sass", "STG") == (uri, 4)
    else:
        assert "nvdisasm" in answer["sassProblem"]


def test_a_request_about_a_kernel_with_no_forecast_fails_with_the_reason(extended, tmp_path):
    uri = extended.open(tmp_path / "a.cu", SCALE.replace("2.0f", "factor"))
    error = extended.begin("warpwise/report", {"uri": uri}).exception(TIMEOUT_S).args[0]
    assert error["code"] == REQUEST_FAILED and '"factor" is undefined' in error["message"]


def test_a_link_in_the_hover_picks_another_instantiation(extended, tmp_path):
    text = "template <typename T>\n" + SCALE.replace("(float* x, int n) {\n", "(T* x, int n) {\n")
    uri = extended.open(tmp_path / "a.cu", text + "void few(double* x) { scale<<<1, 32>>>(x, 32); }\n")
    ((name, command, query),) = re.findall(r"\[(.*)\]\(command:([\w.]+)\?(.*?)\)", extended.hover(uri))
    assert name.startswith(r"scale\<double\> on line 7")
    extended.execute({"command": command, "arguments": json.loads(unquote(query))}).result(TIMEOUT_S)
    assert extended.hover(uri).startswith(r"**scale\<double\>")
