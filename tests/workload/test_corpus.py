import random

import pytest

from tests.corpus import CORPUS, FAMILIES, family_file, recorded_launches
from warpwise.domain.launch import Buffer
from warpwise.workload.spec import load_spec


@pytest.mark.parametrize("name", random.Random(1).sample(sorted(recorded_launches()), 25))
def test_the_launch_is_the_recorded_one(workloads, name):
    row = recorded_launches()[name]
    path = CORPUS / "families" / row["file"]
    spec = load_spec(path.parent / "family.toml")
    index = name.rpartition("@")[2]
    size = spec.check if index == "check" else spec.sizes[int(index)]
    found = workloads(path.read_text(), spec, [f"{key}={value}" for key, value in row["defines"].items()])
    (launch,) = [launch for workload in found if (launch := workload.launch(size))]
    assert [list(launch.grid), list(launch.block), launch.shared_bytes] == [
        row["grid"],
        row["block"],
        row["shared_bytes"],
    ]
    recorded = {argument["name"]: argument for argument in row["args"]}
    for leaf in launch.leaves():
        if isinstance(leaf, Buffer):
            assert (leaf.count, leaf.role) == (recorded[leaf.name]["count"], recorded[leaf.name]["role"])
    assert found[0].sizes == spec.sizes


@pytest.mark.parametrize("family", FAMILIES)
def test_a_naive_kernel_needs_no_spec(workloads, family):
    (workload,) = workloads(family_file(family, "0.cu").read_text())
    (size,) = workload.sizes
    assert size and set(workload.origins.values()) == {"assumed"}
    assert workload.shape_problem(workload.launch(size)) is None
