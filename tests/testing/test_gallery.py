import pytest

from gallery.backends import BACKENDS, failed_checks
from gallery.kernels import KERNELS, kinds

pytestmark = pytest.mark.once


@pytest.mark.parametrize("name", KERNELS)
def test_a_broken_kernel_is_caught_and_its_twin_is_not(name):
    exhibit = KERNELS[name]
    options = exhibit.options_on(("cpu", "npu", "xpu")[list(KERNELS).index(name) % 3])
    assert kinds(exhibit.broken(), **options) == {exhibit.kind}
    assert not kinds(exhibit.twin(), **options)


@pytest.mark.parametrize("name", BACKENDS)
def test_a_broken_backend_fails_the_check_for_its_fault(name):
    device_class, check = BACKENDS[name]
    assert check in failed_checks(device_class)


def test_the_device_that_they_are_made_from_passes():
    assert not failed_checks()
