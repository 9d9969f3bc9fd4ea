import json

import pytest

from uniqbench.impls.contract import UNIQUE
from uniqbench.validation.cases import stored


def test_every_case_comes_back_from_json_with_a_fingerprint_of_its_own(plan):
    cases = plan(["float32", "uint64"])
    for case in cases:
        again = stored.decode(json.loads(json.dumps(stored.encode(case), allow_nan=False)), UNIQUE)
        assert stored.fingerprint(again) == stored.fingerprint(case)
    assert len(set(map(stored.fingerprint, cases))) == len(set(cases))


@pytest.mark.parametrize(
    "palette", [{"generator": ["os", "getcwd"]}, {"generator": ["gone", "f"]}, {"Other": {}}]
)
def test_a_case_that_this_release_cannot_build_is_not_replayed(plan, palette):
    encoded = next(e for e in map(stored.encode, plan(["int64"])) if "Drawn" in e["Case"]["input"])
    encoded["Case"]["input"]["Drawn"]["palette"] = palette
    assert stored.decode(encoded, UNIQUE) is None
