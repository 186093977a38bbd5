import pytest

from warpwise.domain.device import Device
from warpwise.domain.kernel import BuildFlags
from warpwise.source.file import SourceFile
from warpwise.workload.spec import load_spec
from warpwise.workload.workload import WorkloadOptions, workloads_of

DEVICE = Device("test", "Test", (9, 0), 132, 1980, 4800, 50 << 20, 2048, 32, 65536, 228 << 10, 128, 64)


@pytest.fixture
def spec_from(tmp_path):
    def load(text):
        (tmp_path / "spec.toml").write_text(text)
        return load_spec(tmp_path / "spec.toml")

    return load


@pytest.fixture
def workloads(tmp_path):
    """Of the first kernel in the text."""

    def find(text, spec=None, defines=(), **settings):
        source = SourceFile(str(tmp_path / "k.cu"), text, BuildFlags(tuple(defines)))
        kernel = source.kernel_named(spec.kernel) if spec and spec.kernel else source.kernels[0]
        return workloads_of(source, kernel, DEVICE, WorkloadOptions(spec, settings))

    return find
