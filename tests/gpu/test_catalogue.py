import pytest

from warpwise.compiler.toolchain import supported_architectures
from warpwise.domain.errors import InputError
from warpwise.gpu.catalogue import DEVICES, device_named


def test_a_device_is_found_by_its_key_or_its_name():
    assert all(device_named(device.key) is device is device_named(device.name) for device in DEVICES)


def test_the_compiler_supports_every_device():
    assert {device.architecture for device in DEVICES} <= set(supported_architectures())


@pytest.mark.parametrize(
    ("key", "teraflops"), [("t4", 8.1), ("a10", 31.2), ("a100", 19.5), ("l4", 30.3), ("l40s", 91.6)]
)
def test_the_parts_multiply_to_the_published_fp32_peak(key, teraflops):
    device = device_named(key)
    assert 2e-6 * device.sm_count * device.fp32_lanes_per_sm * device.clock_mhz == pytest.approx(teraflops, rel=0.01)


def test_other_devices_are_refused_with_the_reason():
    assert "sm_70" not in supported_architectures()
    with pytest.raises(InputError, match="cannot compile for the V100"):
        device_named("V100")
    with pytest.raises(InputError, match=r"unknown device 'gtx'.*rtx4090"):
        device_named("gtx")
