import pytest

from uniqbench.impls.availability import missing


def pytest_collection_modifyitems(items):
    if reason := missing("cuda", ("torch", "cupy")):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param
