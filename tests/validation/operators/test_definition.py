"""docs/operators.md describes all that a Definition offers."""

from uniqbench.validation.operators import Definition


def test_every_hook_is_documented(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "operators.md").read_text("utf-8")
    hooks = {name for name in (*vars(Definition), *Definition.__annotations__) if not name.startswith("_")}
    assert {"operator", "check", "cost"} <= hooks
    assert sorted(name for name in hooks if f"`{name}`" not in page and f"`{name}(" not in page) == []
