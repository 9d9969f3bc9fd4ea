"""`tuned` passes the validator."""

import pytest

from uniqbench.validation import operators, text
from uniqbench.validation.settings import Choice, Filters

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("op", operators.built_in())
@pytest.mark.parametrize("profile", ["quick", pytest.param("commit", marks=pytest.mark.thorough)])
def test_tuned_passes_strictly(validate, device, op, profile):
    filters = Filters(tags=Choice.of("large" if profile == "commit" else None, None))  # what `quick` lacks
    document = validate(["tuned"], devices=[device], ops=[op], profile=profile, filters=filters, strict=True)
    assert document["status"] == "pass", "\n".join(map(text.details, document["findings"]))
    assert {row["outcome"] for row in document["matrix"]} == {"pass"}
    assert sum(row["cases"]["pass"] for row in document["matrix"]) > 250
