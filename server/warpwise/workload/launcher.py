"""A host function that takes device pointers, scalars and a stream, and queues work on the device."""

from warpwise.domain.device import Device
from warpwise.domain.errors import InputError, UnsupportedError
from warpwise.domain.launch import FLOAT_TYPES, Scalar, Size
from warpwise.domain.sequence import LaunchSequence
from warpwise.source.file import SourceFile
from warpwise.source.syntax import line_of
from warpwise.workload.arithmetic import narrow
from warpwise.workload.c_types import AUTO
from warpwise.workload.formula import evaluate, names_in
from warpwise.workload.memories import Memories
from warpwise.workload.program import program_of
from warpwise.workload.recording import Recorder
from warpwise.workload.sequence import SequenceWorkload, sequence_of
from warpwise.workload.spec import Spec
from warpwise.workload.state import Bindings, Frame
from warpwise.workload.statements import Jump
from warpwise.workload.terms import Term
from warpwise.workload.values import Memory, Number, Pointer, Root, Unknown

_STREAM = "cudaStream_t"


class Launcher(SequenceWorkload):
    """The spec's `args` bind to its parameters by name. It has to give every scalar, and may give the buffers."""

    def __init__(self, source: SourceFile, name: str, device: Device, spec: Spec) -> None:
        program = program_of(source)
        definitions = program.definitions_of(name.rpartition("::")[2])
        if len(definitions) != 1:
            problem = f"{len(definitions)} functions are" if definitions else "no function is"
            raise source.syntax_error() or InputError(f"{problem} named '{name}'", source.path)
        super().__init__(source, definitions[0], line_of(definitions[0]), device)
        self.name, self._spec = name, spec
        self._host = program.function(source, self.function)
        self.sizes, self.check, self.tolerance = spec.sizes or ({},), spec.check, spec.tolerance
        settable = (each.name for each in spec.args if each.value is not None and not names_in(each.value))
        self.names = tuple(dict.fromkeys((*spec.size_names, *settable)))
        self.origins = dict.fromkeys(self.names, "spec")
        self._check_spec()

    def allows(self, size: Size) -> bool:
        return self._spec.requires is None or bool(evaluate(self._spec.requires, {**self.sizes[0], **size}))

    def _check_spec(self) -> None:
        if self._host.template:
            raise InputError(f"{self.name} is a template; name a function that calls it", self.source.path, self.line)
        parameters = [each.text for each in self._host.parameters]
        for argument in self._spec.args:
            if argument.name not in parameters and argument.name not in self.source.text:
                message = f"`{argument.name}` is no parameter of {self.name} ({', '.join(parameters)})"
                raise InputError(message, self._spec.path or self.source.path, argument.line)

    def _bindings(self, size: Size) -> Bindings:
        return Bindings()

    def _record(self, recorder: Recorder, size: Size) -> LaunchSequence:
        size = {**self.sizes[0], **size}
        recorder.require_written_out(self._host)
        recorder.frame = Frame(self._host.name, named=True)
        recorder.memories = Memories(recorder, self._spec, size, True, (), (), has_grown=False)
        passed = [self._pass(recorder, parameter, size) for parameter in self._host.parameters]
        recorder.memories.is_closed = True
        try:
            recorder.run(self._host.body)
        except Jump as jump:
            if jump.kind == "exit":
                raise InputError(f"{self.name} ends the program, or jumps to a label, at this size") from None
        streams = (each.text for each in self._host.parameters if (each.type or AUTO).name == _STREAM)
        return sequence_of(recorder, self.name, tuple(filter(None, passed)), next(streams, None))

    def _pass(self, recorder: Recorder, parameter: Term, size: Size) -> Scalar | None:
        name, stated = parameter.text, self._spec.argument(parameter.text)
        cell = recorder.declare(name, parameter.type or AUTO)
        if cell.type.name == _STREAM:
            root = Root(name, self._host.name)
            cell.value = Unknown(frozenset({root}), root)
        elif stated and cell.type.is_pointer != (stated.value is None):
            wanted = "is a pointer, so it needs a `count`" if cell.type.is_pointer else "needs a `value`"
            raise InputError(f"`{name}` {wanted}", self._spec.path or self.source.path, stated.line)
        elif cell.type.is_pointer:
            cell.value = Pointer(Memory(name), cell.type.element)
            recorder.memories.buffer_at(cell.value, cell.type.is_const)
        elif (type := cell.type.scalar) is None:
            raise UnsupportedError(f"`{name}` is a {cell.type}, and a launcher takes pointers, scalars and a stream")
        elif stated is None:
            raise InputError(f"nothing gives `{name}` of {self.name} a value; add it to the spec's `args`")
        else:
            value = size[name] if name in size and not names_in(stated.value or 0) else stated.value_at(size)
            if type not in (*FLOAT_TYPES, "bool") and narrow(value, type) != value:
                raise InputError(f"{name}={value} does not fit its type, which is {type}")
            cell.value = Number(narrow(value, type), type)
            return Scalar(name, type, cell.value.value)
        return None
