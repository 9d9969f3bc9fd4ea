import pytest

from uniqbench.harness.candidates import Candidate
from uniqbench.impls.capabilities import Backend, Implementation, Support
from uniqbench.impls.contract import ALL_DTYPES, UNIQUE
from uniqbench.validation import operators
from uniqbench.validation.cases.plan import cases_for
from uniqbench.validation.cases.scope import Scope
from uniqbench.validation.settings import Choice, Filters, Settings, Target


@pytest.fixture(scope="session")
def taking_everything():
    def implementation(function=None, options=UNIQUE.options):
        support = Support(function, ALL_DTYPES, options)
        return Implementation("any", "", "ours", {"cpu": Backend("numpy", {"unique": support})})

    return implementation


@pytest.fixture(scope="session")
def plan(taking_everything):
    def cases(dtypes, profile="quick", seed=0, implementation=None, tags=None):
        tested = implementation or taking_everything()
        target = Target(Candidate("any", "any"), operators.get("unique"), "cpu", tested)
        settings = Settings(profile, seed, Filters(tags=tags or Choice()), 1, False, False)
        return cases_for(target, settings, Scope.declared(target, dtypes))

    return cases
