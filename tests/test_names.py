"""The public names can be listed and found, and one name means one thing."""

import ast
import inspect
import pkgutil
from collections import Counter
from importlib import import_module
from pathlib import Path

import pytest

from surrogatebook.site.api_links import PUBLIC_PACKAGES, public_names

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("name", PUBLIC_PACKAGES)
def test_dir_lists_the_public_names(name):
    package = import_module(name)
    assert package.__all__
    assert set(package.__all__) <= set(dir(package))


@pytest.mark.parametrize("name", PUBLIC_PACKAGES)
def test_no_public_name_is_also_a_modules(name):
    """Importing the module would put it in the place of the function."""
    package = import_module(name)
    modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert not modules.intersection(package.__all__)


def test_each_public_function_and_class_has_a_docstring():
    objects = {name: pkgutil.resolve_name(name) for name in public_names()}
    defined = {
        name: value
        for name, value in objects.items()
        if inspect.isclass(value) or inspect.isfunction(value)
    }
    assert len(defined) > 50
    # A dataclass without a docstring is given its signature as one.
    undocumented = [
        name
        for name, value in defined.items()
        if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}(")
    ]
    assert undocumented == []


def test_no_two_classes_share_a_name():
    paths = [*ROOT.glob("surrogatelib/**/*.py"), *ROOT.glob("book/surrogatebook/**/*.py")]
    counts = Counter(
        node.name.lstrip("_")
        for path in paths
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []
