"""A chat as the tokens that one GGUF model expects. Its weights are not loaded."""

import io
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import asdict, replace

from warpwise.domain.errors import InputError
from warpwise.model.protocol import Message
from warpwise.model.runtime import library

DAMAGED = "llama.cpp cannot load this model: the file is damaged, or of a kind that it does not know"


class Vocabulary:
    def __init__(self, path: str) -> None:
        self._path = path
        try:
            # Without the weights it knows no context length, and warns of that.
            with redirect_stderr(io.StringIO()):
                self._model = library().Llama(path, vocab_only=True, verbose=False)
        except ValueError:
            raise InputError(DAMAGED, path) from None
        self.metadata: Mapping[str, str] = self._model.metadata
        template = self.metadata.get("tokenizer.chat_template")
        if template is None:
            raise InputError("this model has no chat template; use an instruction-tuned one", path)
        eos, bos = map(self._spelling, (self._model.token_eos(), self._model.token_bos()))
        self._formatter = library().llama_chat_format.Jinja2ChatFormatter(template, eos_token=eos, bos_token=bos)

    def setting(self, name: str, default: int = 0) -> int:
        """One of the architecture's numbers, such as `block_count`."""
        value = self.metadata.get(f"{self.metadata['general.architecture']}.{name}", "")
        return int(value) if value.isdigit() else default

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """The chat is rendered here, because `create_chat_completion` hides its length and cuts the answer to fit."""
        plain = [replace(each, content=self._without_controls(each.content)) for each in messages]
        try:
            return self._tokens(self._rendered(plain), special=True)
        except ValueError as error:
            if plain[0].role == "system":
                # Some templates know no system message.
                return self.prompt([Message("user", f"{plain[0].content}\n\n{plain[1].content}"), *plain[2:]])
            raise InputError(f"this model's chat template refuses the prompt: {error}", self._path) from None

    def label(self, text: str) -> int:
        return self._tokens(text, special=False)[-1]

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._model.detokenize(list(tokens)).decode(errors="replace"))

    def ends_answer(self, token: int) -> bool:
        return bool(library().llama_vocab_is_eog(self._model._model.vocab, token))

    def _rendered(self, messages: Sequence[Message]) -> str:
        return str(self._formatter(messages=[asdict(each) for each in messages]).prompt)

    def _without_controls(self, text: str) -> str:
        """A comment that spells the end of a turn must stay a comment."""
        for token in set(self._tokens(text, special=True)) - set(self._tokens(text, special=False)):
            if library().llama_vocab_is_control(self._model._model.vocab, token):
                spelling = self._spelling(token)
                text = text.replace(spelling, f"{spelling[:1]} {spelling[1:]}")
        return text

    def _tokens(self, text: str, special: bool) -> list[int]:
        return list(self._model.tokenize(text.encode(errors="replace"), add_bos=False, special=special))

    def _spelling(self, token: int) -> str:
        return str(self._model.detokenize([token], special=True).decode(errors="replace")) if token >= 0 else ""
