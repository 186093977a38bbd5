"""Whether a search would have a model, found out without loading one."""

from typing import Literal

from warpwise.domain.errors import WarpwiseError
from warpwise.engine.offers import SearchOptions
from warpwise.model.choice import is_file, location_of, model_in_use
from warpwise.model.endpoint import is_url
from warpwise.model.runtime import has_llama_cpp

ModelState = Literal["ready", "off", "missing", "noRuntime"]


def model_state(options: SearchOptions) -> tuple[ModelState, str | None]:
    """With the model's file or address."""
    try:
        place = location_of(options.model_path) if options.model_path else model_in_use()
    except WarpwiseError:
        place = None
    if place and not (is_url(place) or is_file(place)):
        place = None
    if not options.use_model:
        return "off", place
    return "missing" if place is None else "ready" if is_url(place) or has_llama_cpp() else "noRuntime", place
