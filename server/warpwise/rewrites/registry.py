"""The techniques that can be carried out without a model: one for each module of `techniques`."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from warpwise.rewrites import techniques
from warpwise.rewrites.technique import Technique

TECHNIQUES: Mapping[str, Technique] = {
    module.name: import_module(f"{techniques.__name__}.{module.name}").TECHNIQUE
    for module in iter_modules(techniques.__path__)
}


def techniques_doc() -> Path:
    """The page that describes each technique under a heading that is its name."""
    return Path(__file__).with_name("techniques.md")
