import functools
import random
import sys
import types
from random import randrange

import gymnasium
import pytest
import tensorflow as tf

from agents import ConfigError
from runners.config import registry
from runners.config.isolation import IsolatedCode
from runners.config.syntax import Import
from runners.fitting.altered import refuse_altered_modules
from runners.fitting.definitions import Definitions, Entry


def saved(function):
    return Definitions([Entry(function, "saved")], [])


def copy_of(function):
    exec(saved(function).source([]), {})
    return registry.forget("gimlet_definitions")[0].wrapped


def test_a_copy_has_what_it_read_when_it_was_saved():
    prices = {"tea": 2}

    @tf.function
    def twice(x):
        return 2 * x

    class Shop:
        @functools.cached_property
        def price(self):
            return int(twice(tf.constant(prices["tea"])))

    assert Shop().price == 4  # which leaves a trace in `twice`
    copy = copy_of(lambda: Shop().price)
    prices["tea"] = 50
    assert copy() == 4


def test_a_copy_draws_from_the_generator_that_the_run_seeds():
    copy = copy_of(lambda: randrange(10**9))
    random.seed(1)
    assert copy() == random.Random(1).randrange(10**9)


def test_the_fingerprint_follows_code_and_values_but_not_places_or_trials():
    def fingerprint(text, **names):
        exec(text, namespace := {"__name__": "__main__", **names})
        return saved(namespace["f"]).fingerprint

    text, tried = "f = lambda: (space, wage + 1)", gymnasium.spaces.Discrete(2)
    plain = fingerprint(text, space=tried, wage=1)
    tried.sample()
    assert fingerprint(f"\n\nother = 0; {text}", space=tried, wage=1) == plain
    assert fingerprint(text, space=tried, wage=7) != plain
    assert fingerprint(text.replace("+", "-"), space=tried, wage=1) != plain
    assert fingerprint(text, space=gymnasium.spaces.Discrete(3), wage=1) != plain


def test_another_python_is_named():
    source = saved(lambda: 1).source([]).replace(b"(globals(), '3.", b"(globals(), '2.")
    with pytest.raises(ConfigError, match="Open this run with Python 2."):
        exec(source, {"__file__": "saved.py"})


SHOP = """
import types
TAX, PRICES, options = 1, {"tea": [2]}, types.SimpleNamespace(open=True)
class Shop:
    def sell(self): ...
"""


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("TAX = 2", "TAX"),
        ("PRICES['tea'][0] = 3", "PRICES"),
        ("options.open = False", "options.open"),
        ("Shop.sell = lambda self: 1", "Shop.sell"),
        ("Shop.rent = 5", "Shop.rent"),
    ],
)
def test_any_value_that_was_set_in_a_module_is_refused(change, name, tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(SHOP)
    exec(SHOP, vars(shop := types.ModuleType("shop")))
    monkeypatch.setitem(sys.modules, "shop", shop)
    code = IsolatedCode()
    with code.entered():
        code.import_all([Import("shop", "")], [tmp_path])
        refuse_altered_modules(code)
        exec(change, vars(shop))
        with pytest.raises(ConfigError, match=f"shop.{name} is"):
            refuse_altered_modules(code)
