"""One text of a port: its verdict and its times."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path

from warpwise.domain.launch import TYPE_BYTES, Size
from warpwise.domain.verdict import Verdict
from warpwise.engine.loading import source_of
from warpwise.engine.ports import PortTime
from warpwise.engine.requests import Request
from warpwise.engine.sequence_forecast import SequenceForecast
from warpwise.engine.sequences import forecast_launcher, launcher_of, measure_launcher, verify_launchers
from warpwise.gpu.local import GpuChoice
from warpwise.port.assembling import is_in_place
from warpwise.port.drafting import Drafting
from warpwise.port.formulas import Work, work_at
from warpwise.port.specs import Workload
from warpwise.source.text import identity
from warpwise.workload.launcher import Launcher


def target_path(request: Request, function: str) -> str:
    """A new file gets a name that no file has."""
    if is_in_place(request.path):
        return request.path
    path, unsaved = Path(request.path), set(map(identity, request.buffers))
    stems = chain([path.stem, f"{path.stem}_{function}"], (f"{path.stem}_{function}{number}" for number in count(2)))
    paths = (path.with_name(f"{stem}.cu") for stem in stems)
    return str(
        next(each for each in paths if not (each.exists() or each.is_symlink() or identity(str(each)) in unsaved))
    )


def target_request(request: Request, function: str) -> Request:
    """The port's file is compiled with the flags of the function's."""
    if is_in_place(request.path):
        return request
    source = source_of(request)
    folders = (*source.flags.include_dirs, *(str(Path(each).parent) for each in source.found_headers.values()))
    path = str(Path(target_path(request, function)).absolute())
    return replace(request, path=path, defines=source.flags.defines, include_dirs=folders, spec_path=None, settings={})


@dataclass(frozen=True)
class Version:
    request: Request
    drafting: Drafting
    workload: Workload

    def with_text(self, text: str) -> "Version":
        return replace(self, request=replace(self.request, text=text))

    @cached_property
    def launcher(self) -> Launcher:
        return launcher_of(self.request, self.drafting.launcher, self.workload.spec)

    def against(self, original: "Version", allow_lower_precision: bool = False) -> Verdict:
        return verify_launchers(original.launcher, self.launcher, allow_lower_precision)

    @cached_property
    def forecasts(self) -> list[SequenceForecast]:
        return [forecast_launcher(self.launcher, size) for size in self.workload.spec.sizes]

    def times(self, gpu: GpuChoice | None) -> tuple[PortTime, ...]:
        return tuple(
            self._time(size, each, gpu) for size, each in zip(self.workload.spec.sizes, self.forecasts, strict=True)
        )

    def work_at(self, size: Size) -> Work:
        values = {each.name: each.value_at(size) for each in self.workload.spec.args if each.value is not None}
        return work_at(self.drafting.extents.serial, values)

    def _time(self, size: Size, forecast: SequenceForecast, gpu: GpuChoice | None) -> PortTime:
        extents, serial = self.drafting.extents.all, self.drafting.extents.serial
        buffers = [each.buffer_at(size) for each in self.workload.spec.args if each.name in extents]
        sizes = {each.name: (each.count or 0) * TYPE_BYTES[each.type] for each in buffers}
        return PortTime(
            size=size,
            kernel_us=measure_launcher(self.launcher, size, gpu).time_us if gpu else forecast.total.time_us,
            evidence="measured" if gpu else "forecast",
            is_unsure=not gpu and not forecast.total.confident,
            launches=round(forecast.launches),
            bytes_in=sum(each for name, each in sizes.items() if extents[name].is_read and name != serial.result),
            bytes_out=sum(each for name, each in sizes.items() if extents[name].is_written),
            operations=self.work_at(size).operations,
            uncounted=tuple(each.name for each in buffers if each.count is None),
        )
