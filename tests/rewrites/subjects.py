"""Builds subjects from text, and checks what comes back."""

from warpwise.gpu.catalogue import device_named
from warpwise.rewrites.emitting import emit
from warpwise.rewrites.lifting import lift
from warpwise.rewrites.registry import TECHNIQUES
from warpwise.rewrites.rewrite import Subject
from warpwise.source.file import SourceFile
from warpwise.verify.verifier import verify
from warpwise.workload.workload import WorkloadOptions, workloads_of


def subject_of(text, spec=None):
    source = SourceFile("/project/kernel.cu", text)
    kernel = source.kernels[0]
    return Subject(source, kernel, workloads_of(source, kernel, device_named("h200"), WorkloadOptions(spec)))


def bare_subject(text):
    """Without workloads, for tests of the text alone."""
    source = SourceFile("/project/kernel.cu", text)
    return Subject(source, source.kernels[0], ())


def nest_of(text):
    return lift(bare_subject(text)).nest


def changed(text, change):
    """The file after `change` has made another nest of its kernel's. None if it gives none."""
    lifted = lift(bare_subject(text))
    nest = change(lifted.nest)
    return nest and next(iter(emit(lifted, nest).values()), text)


def proposals(technique, text):
    return list(TECHNIQUES[technique].propose(bare_subject(text)))


def first(technique, text):
    return next(TECHNIQUES[technique].propose(bare_subject(text)))


def assert_equivalent(before, after, spec=None):
    verdict = verify(subject_of(before, spec).workloads, subject_of(after, spec).workloads)
    assert verdict.outcome == "equivalent", f"{verdict.reason}\n{before}\n{after}"
