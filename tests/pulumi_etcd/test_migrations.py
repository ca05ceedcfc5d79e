"""`released_pickles.json` has each provider as 39302a2 put it in a stack's state."""

import base64
import json
from pathlib import Path

import dill
import pytest

PICKLES = json.loads(Path(__file__).with_name("released_pickles.json").read_text())


@pytest.mark.parametrize("kind", PICKLES)
def test_a_released_pickle_loads_as_the_provider_of_its_kind(kind):
    provider = dill.loads(base64.b64decode(PICKLES[kind]))
    assert type(provider).__name__ == kind.split()[0].removeprefix("Local") + "Provider"
