import pytest

from support import ROOT

pytestmark = pytest.mark.once


def test_a_plugin_can_be_copied_out_of_the_checkout():
    assert [path for path in (ROOT / "plugins").rglob("*") if path.is_symlink()] == []


def test_the_layers_pack_is_set_up_as_a_new_pack_is():
    template = ROOT / "opsdk/cli/templates/op/setup.py"
    assert (ROOT / "plugins/layers/setup.py").read_text() == template.read_text()
