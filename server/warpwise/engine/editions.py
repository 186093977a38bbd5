"""A kernel in a text of its files that may differ from the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from warpwise.engine.loading import AnyPoint, counterpart, kernels_of, source_of, workloads_for
from warpwise.engine.other_launches import has_unseen_launches
from warpwise.engine.requests import Request
from warpwise.engine.variants import paired_points, request_with, subject_of
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile
from warpwise.source.kernels import Kernel
from warpwise.workload.workload import Workload


@dataclass(frozen=True)
class Edition:
    """Plain data, from which any process can build the kernel."""

    request: Request = field(hash=False)
    position: int
    texts: tuple[tuple[str, str], ...] = ()
    """The path and the text of each file that differs from the request's."""

    def with_texts(self, texts: Mapping[str, str]) -> "Edition":
        return replace(self, texts=tuple(sorted({**dict(self.texts), **texts}.items())))


@dataclass(frozen=True)
class Built:
    source: SourceFile
    """The requested file."""
    kernel: Kernel
    workloads: tuple[Workload, ...]
    original: Edition

    @cached_property
    def subject(self) -> Subject:
        return replace(subject_of(self.workloads), has_unseen_launches=_has_unseen_launches(self.original))


@lru_cache(maxsize=16)
def built(edition: Edition) -> Built:
    request = request_with(edition.request, dict(edition.texts))
    source = source_of(request)
    if edition.texts:
        original = built(replace(edition, texts=()))
        kernel = counterpart(original.kernel, original.source, source)
    else:
        kernel = kernels_of(source)[edition.position]
    return Built(source, kernel, workloads_for(request, source, kernel), replace(edition, texts=()))


@lru_cache(maxsize=4)
def _has_unseen_launches(original: Edition) -> bool:
    return has_unseen_launches(subject_of(built(original).workloads), original.request.workspace)


def pairs_of(edition: Edition) -> list[tuple[AnyPoint, AnyPoint]]:
    return paired_points(built(replace(edition, texts=())).workloads, built(edition).workloads)
