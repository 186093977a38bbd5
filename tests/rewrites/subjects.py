"""Builds subjects from text, and checks what comes back."""

from warpwise.gpu.catalogue import device_named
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


def proposals(technique, text):
    return list(TECHNIQUES[technique].propose(bare_subject(text)))


def first(technique, text):
    return next(TECHNIQUES[technique].propose(bare_subject(text)))


def assert_equivalent(before, after, spec=None):
    verdict = verify(subject_of(before, spec).workloads, subject_of(after, spec).workloads)
    assert verdict.outcome == "equivalent", f"{verdict.reason}\n{before}\n{after}"
