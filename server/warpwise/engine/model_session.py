"""The model that a search uses, for as long as it lasts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from warpwise.domain.errors import InputError, WarpwiseError
from warpwise.engine.offers import SearchOptions
from warpwise.model.choice import NO_MODEL, is_file, model_in_use, open_model
from warpwise.model.protocol import LanguageModel


@contextmanager
def opened_model(options: SearchOptions) -> Iterator[tuple[LanguageModel | None, list[str]]]:
    """With notes for the user. A model that cannot be opened is left out, but a mistake in its name is raised."""
    with ExitStack() as stack:
        model: LanguageModel | None = None
        notes = []
        try:
            is_wanted = options.use_model and not options.technique and options.model_path != NO_MODEL
            if is_wanted and (name := options.model_path or model_in_use()):
                model = open_model(name)
                stack.enter_context(model)
        except WarpwiseError as error:
            if isinstance(error, InputError) and options.model_path and not _is_gguf_file(options.model_path):
                raise
            notes.append(f"The model was not used: {error}")
        yield model, notes


def _is_gguf_file(name: str) -> bool:
    return name.lower().endswith(".gguf") and is_file(name)
