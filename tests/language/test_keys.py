import json

import pytest

import parametric
import regions
from tests.language.jani import EXAMPLE

COIN = "dtmc const double p; module m s:[0..2]; [] s=0 -> p:(s'=1) + 1-p:(s'=2); endmodule"
LISTED = 'P=? [F s=1]\n"other": P=? [F s=2]\nP<=0.5 [F s=1]'


def test_every_key_is_its_property(tmp_path):
    (tmp_path / "m.props").write_text(LISTED)
    model = parametric.parse(COIN, properties=tmp_path / "m.props")
    values = [parametric.check(model, key, at={"p": 0.25}, exact=True).value for key in model.properties]
    assert values == [0.25, 0.75, True]
    assert parametric.solve(model, "1")(p=0.25) == 0.25
    assert regions.verify(model, "3", {"p": (0.6, 0.9)}).verdict == "unsafe"


def test_a_number_is_no_property_where_properties_have_numbers():
    with pytest.raises(parametric.Error, match="no property '2'"):
        parametric.check(parametric.parse(COIN, properties=LISTED), "2", at={"p": 0.25})
    assert parametric.check(parametric.parse(COIN), "2", at={"p": 0.25}).value == 2


def test_the_text_of_a_jani_property_reads_back():
    model = parametric.parse(json.dumps(EXAMPLE))
    assert [model.resolve(each.text) for each in model.properties.values()] == list(model.properties.values())
