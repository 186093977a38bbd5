import pytest

from warpwise.gpu.catalogue import device_named
from warpwise.source.file import SourceFile
from warpwise.verify.verifier import verify
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import WorkloadOptions, workloads_of


@pytest.fixture
def workloads(tmp_path):
    """Of the first kernel in the text."""

    def find(text, spec=None):
        (tmp_path / "spec.toml").write_text(spec or "")
        source = SourceFile(str(tmp_path / "k.cu"), text)
        options = WorkloadOptions(load_spec(tmp_path / "spec.toml") if spec else None)
        return workloads_of(source, source.kernels[0], device_named("h200"), options)

    return find


@pytest.fixture
def verdict(workloads):
    def judge(original, candidate, spec=None, allow_lower_precision=False):
        return verify(workloads(original, spec), workloads(candidate, spec), allow_lower_precision)

    return judge
