"""A rewrite as it is put to the user: in a message, or for review in a client that has our extensions."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from warpwise.engine import offer_wording, wording
from warpwise.engine.offers import FileEdit, Offer
from warpwise.engine.requests import Request
from warpwise.lsp.files import Files, sendable
from warpwise.lsp.text import BOM


def summary(name: str, offer: Offer, edits: Sequence[FileEdit], request: Request) -> str:
    steps = [wording.step(step) for step in offer.steps]
    numbered = [f"{number}. {step}" for number, step in enumerate(steps, 1)] if len(steps) > 1 else steps
    is_here = [edit.path for edit in edits] == [request.path]
    files = [] if is_here else [f"It changes {', '.join(Path(edit.path).name for edit in edits)}."]
    return sendable(" ".join((f"{name}: {offer_wording.offer_headline(offer, request)}.", *numbered, *files)))


def steps_json(offer: Offer) -> list[dict[str, object]]:
    return [wording.step_fields(step) | {"gainText": wording.step_gain(step)} for step in offer.steps]


def review_json(offer: Offer, edits: Sequence[FileEdit], request: Request, files: Files) -> dict[str, object]:
    return {
        "headlineText": offer_wording.offer_headline(offer, request),
        "speedup": asdict(offer.speedup),
        "evidence": offer.evidence,
        "unsure": offer.is_unsure,
        "files": [
            {
                "uri": files.uri_of(edit.path),
                "before": edit.before.removeprefix(BOM),
                "after": edit.after.removeprefix(BOM),
            }
            for edit in edits
        ],
        "steps": steps_json(offer),
        "verificationText": offer.verification,
        "numerics": offer.numerics,
        "numericsText": offer_wording.offer_numerics(offer),
        "conditions": offer.conditions,
    }
