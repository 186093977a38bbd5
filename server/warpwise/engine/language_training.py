"""`warpwise train --language-model`: fine-tune a model's forecasts, and find how far they can be trusted."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from importlib.util import find_spec
from math import inf
from pathlib import Path
from statistics import fmean

from filelock import FileLock, Timeout

from warpwise.domain.errors import InputError, UnavailableError
from warpwise.domain.files import write_whole
from warpwise.engine.language_pairs import own_pairs, split
from warpwise.engine.model_reports import TuningReport
from warpwise.forecast.blend import bin_of
from warpwise.forecast.pairs import MeasuredPair, corpus_pairs
from warpwise.forecast.scoring import fit_temperature, fit_weight, log_loss
from warpwise.forecast.tuned import Tuning, load_tuning, save_tuning, tuning_folder
from warpwise.model.choice import open_model
from warpwise.model.guide import LABELS, softmax
from warpwise.model.local import LocalModel
from warpwise.model.protocol import LanguageModel
from warpwise.model.speedups import speedup_chat
from warpwise.store.database import Store
from warpwise.store.record import digest

_JUDGING_SHARE = 0.1
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Judged:
    tuning: Tuning
    loss: float


def train_language_model(name: str, most_pairs: int, epochs: int, on_progress: Progress) -> TuningReport:
    with open_model(name) as model, Store() as store:
        own = own_pairs(store.records())
        return tune(model, corpus_pairs(), own, most_pairs, epochs, on_progress)


def tune(
    model: LanguageModel,
    corpus: Sequence[MeasuredPair],
    own: Sequence[MeasuredPair],
    most_pairs: int,
    epochs: int,
    on_progress: Progress,
) -> TuningReport:
    """Only a GGUF can be trained. Any model is calibrated. A run that was stopped goes on where it was."""
    training, left_out = split(corpus, own, most_pairs)
    trainee = model if epochs and training and isinstance(model, LocalModel) else None
    if trainee and not (find_spec("torch") and find_spec("gguf")):
        raise UnavailableError('training needs torch and gguf; in a clone of warpwise, run `pip install ".[train]"`')
    home, run = tuning_folder(model.identity), digest(epochs, [astuple(each) for each in (*training, *left_out)])
    with _workspace(home, run) as folder:
        former = load_tuning(model.identity).adapter
        on_judging = _part(on_progress, 0.0, _JUDGING_SHARE if trainee else 1.0)
        kept = before = judge(left_out, logits_of(model, left_out, former, folder, on_judging), former)
        after, device = None, None
        losses: Sequence[float] = ()
        if trainee:
            adapter = home / f"adapter-{run[:12]}.gguf"
            on_training = _part(on_progress, _JUDGING_SHARE, 1 - _JUDGING_SHARE)
            losses, device = _train(trainee, training, epochs, folder, on_training)
            new, on_judging = str(folder / "adapter.gguf"), _part(on_progress, 1 - _JUDGING_SHARE, 1.0)
            after = judge(left_out, logits_of(model, left_out, new, folder, on_judging), str(adapter))
            model.stop()
            if after.loss < before.loss:
                write_whole(adapter, Path(new).read_bytes(), "the adapter")
                kept = after
        save_tuning(model.identity, kept.tuning)
        if former and former != kept.tuning.adapter:
            Path(former).unlink(missing_ok=True)
    tenth = max(len(losses) // 10, 1)
    return TuningReport(
        training_pairs=len(training) if trainee else 0,
        left_out_pairs=len(left_out),
        own_pairs=len({*own} & {*(training if trainee else ()), *left_out}),
        trained_on=device,
        first_loss=fmean(losses[:tenth]) if losses else None,
        last_loss=fmean(losses[-tenth:]) if losses else None,
        loss_before=before.loss,
        loss_after=after.loss if after else None,
        adopted=kept is after,
        adapter=kept.tuning.adapter,
        temperature=kept.tuning.temperature,
        weight=kept.tuning.weight,
        path=str(home),
    )


def logits_of(
    model: LanguageModel, pairs: Sequence[MeasuredPair], adapter: str | None, folder: Path, on_progress: Progress
) -> list[Sequence[float]]:
    """Each pair's are kept in the folder as soon as they are known."""
    path = folder / "logits.json"
    known = json.loads(path.read_bytes()) if path.exists() else {}
    rows = []
    for number, each in enumerate(pairs):
        on_progress(f"judging on left-out pair {number + 1} of {len(pairs)}", number / len(pairs))
        chat = speedup_chat(each.comparison.pair)
        if (key := digest(adapter and Path(adapter).name, [astuple(message) for message in chat])) not in known:
            known[key] = model.logits(chat, LABELS, inf, adapter)
            write_whole(path, json.dumps(known).encode(), "the checkpoint")
        rows.append(known[key])
    return rows


def judge(pairs: Sequence[MeasuredPair], logits: Sequence[Sequence[float]], adapter: str | None) -> Judged:
    temperature = fit_temperature(pairs, logits)
    odds = [softmax(each, temperature) for each in logits]
    return Judged(Tuning(adapter, temperature, fit_weight(pairs, odds), len(pairs)), log_loss(pairs, odds))


def _train(
    model: LocalModel, pairs: Sequence[MeasuredPair], epochs: int, folder: Path, on_progress: Progress
) -> tuple[Sequence[float], str]:
    """Leaves `adapter.gguf` in the folder. Gives each step's loss, and the device."""
    from warpwise.tuning.training import Example, fine_tune

    prompts, labels = model.tokenized([speedup_chat(each.comparison.pair) for each in pairs], LABELS)
    # torch needs the memory now.
    model.stop()
    examples = [Example(prompt, bin_of(each.speedup)) for prompt, each in zip(prompts, pairs, strict=True)]
    trained = fine_tune(model.path, examples, labels, epochs, folder, on_progress)
    trained.adapter.export(folder / "adapter.gguf")
    return trained.losses, trained.device


@contextmanager
def _workspace(home: Path, run: str) -> Iterator[Path]:
    """The folder for this run's checkpoints. It is deleted when the run is done, or when another begins."""
    folder, lock = home / f"unfinished-{run[:12]}", FileLock(home / "training.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UnavailableError("this model is being trained already", str(home)) from None
    except OSError as error:
        raise InputError(f"cannot write there: {error.strerror}", str(home)) from None
    try:
        for other in set(home.glob("unfinished-*")) - {folder}:
            shutil.rmtree(other)
        yield folder.absolute()
        shutil.rmtree(folder)
    finally:
        lock.release()


def _part(on_progress: Progress, start: float, end: float) -> Progress:
    return lambda message, fraction: on_progress(message, start + (end - start) * fraction)
