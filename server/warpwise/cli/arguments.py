"""The commands and their options. Each names the function that runs it, as `module:function`."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from warpwise.cli import model_arguments, values
from warpwise.cli.graph import add_show_arguments
from warpwise.engine.offers import DEFAULT_BUDGET_S, SearchOptions
from warpwise.gpu.local import GpuChoice


class _Version(Action):
    def __call__(self, parser: ArgumentParser, _namespace: Namespace, *_: Any) -> None:
        from importlib.metadata import version

        print(f"warpwise {version('warpwise')}")
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="warpwise", description="Runtime forecasts and verified rewrites for CUDA kernels.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: str, summary: str, *groups: Callable[[ArgumentParser], None], of: Any = commands
    ) -> ArgumentParser:
        sub: ArgumentParser = of.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        for group in groups:
            group(sub)
        return sub

    def family(name: str, summary: str) -> Any:
        return commands.add_parser(name, help=summary).add_subparsers(required=True, metavar="ACTION")

    serve = command("serve", "serve:serve", "run the language server on standard input and output")
    serve.add_argument("--stdio", action="store_true", help="accepted because editors pass it")
    forecast = command(
        "forecast", "forecast:forecast", "predict each kernel's time, and say what limits it", _kernel_options
    )
    forecast.add_argument("file", type=Path, metavar="FILE", help="or a folder, to rank all the kernels in it")
    command(
        "optimize",
        "optimize:optimize",
        "search for a verified, faster rewrite",
        _file,
        _kernel_options,
        _search_options,
    )
    command(
        "port",
        "port:port",
        "port a serial C or C++ function to CUDA",
        _file,
        _function,
        _kernel_options,
        _search_options,
    )
    command("verify", "verify:verify", "check that a rewrite does what the original does", _two_files, _kernel_options)
    command("bench", "bench:bench", "time each kernel on this machine's GPU", _file, _kernel_options, _baseline_options)
    command(
        "calibrate", "learning:calibrate", "fit the forecaster to this machine's GPU", _gpu_options, _json, _progress
    )
    train = command("train", "learning:train", "train the forecaster on the corpus and your measurements", _json)
    model_arguments.add_training_options(train, _progress)
    command("doctor", "doctor:doctor", "say what was found, and how to mend the rest", _gpu_options, _json)
    model_command = partial(command, of=family("model", "the language model"))
    model_arguments.add_model_commands(model_command, _json, _progress, _two_files, _kernel_options)
    graph = family("graph", "the reasoning graph")
    command("show", "graph:show", "draw it, and a search's path through it", add_show_arguments, of=graph)
    build = command("build", "assets:build_graph", "build it from a corpus", _json, of=graph)
    build.add_argument("corpus", type=Path, nargs="?", default=Path("corpus"), help="the folder (default: corpus)")
    build.add_argument("--output", type=Path, metavar="FILE", help="default: your own graph, which is then used")
    model_arguments.add_teaching_commands(partial(command, of=graph), _json, _progress, _kernel_options)
    store = family("store", "the stored measurements")
    command("export", "assets:export_store", "write them all as JSON lines", _file, _json, of=store)
    command("import", "assets:import_store", "add those of an exported file", _file, _json, of=store)
    return parser


def _file(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE")


def _function(parser: ArgumentParser) -> None:
    parser.add_argument("--function", required=True, metavar="NAME", help="the function to port")
    parser.add_argument("--line", type=values.count, metavar="N", help="a line of it, if the name is overloaded")


def _two_files(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="ORIGINAL")
    parser.add_argument("candidate", type=Path, metavar="CANDIDATE")


def _json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def _progress(parser: ArgumentParser) -> None:
    parser.add_argument("--progress", action="store_true", help="print the progress as JSON lines, and not as a bar")


def _gpu_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--gpu", type=values.count, default=GpuChoice.index, metavar="INDEX", help="which of the visible GPUs"
    )
    parser.add_argument("--driver", default=GpuChoice.driver, metavar="NAME", help="cuda-bindings (default) or pycuda")


def _kernel_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--kernel", metavar="NAME", help="only this kernel")
    add("--spec", type=Path, metavar="FILE", help="a TOML file with sizes, arguments and their data")
    add("--set", type=values.setting, action="append", default=[], metavar="NAME=VALUE", help="a size or a scalar")
    add("-D", dest="defines", action="append", default=[], metavar="NAME=VALUE", help="define a macro")
    add("-I", dest="include_dirs", action="append", default=[], metavar="DIR", help="look for headers here")
    add("--device", metavar="NAME", help="the GPU to forecast for (default: this machine's, else h200)")
    add(
        "--allow-lower-precision", action="store_true", help="allow arithmetic narrower than float, and fast intrinsics"
    )
    _gpu_options(parser)
    _json(parser)


def _search_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--budget",
        type=values.seconds,
        default=DEFAULT_BUDGET_S,
        metavar="SECONDS",
        help="for each kernel (default: 60)",
    )
    add("--max-candidates", type=values.count, metavar="N", help="stop after this many")
    add("--technique", metavar="NAME", help="try only this mechanical rewrite")
    _progress(parser)
    add("--seed", type=int, default=0, metavar="N")
    model_arguments.add_model_choice(parser)
    target = parser.add_mutually_exclusive_group().add_argument
    target("--output", type=Path, metavar="OUT.cu", help="write the rewritten file here, if there is a rewrite")
    target("--write", action="store_true", help="change FILE itself, and any other file that the rewrite needs")


def search_options(arguments: Namespace) -> SearchOptions:
    return SearchOptions(
        budget_s=arguments.budget,
        max_candidates=arguments.max_candidates,
        seed=arguments.seed,
        use_model=not arguments.no_model,
        model_path=arguments.model,
        allow_lower_precision=arguments.allow_lower_precision,
        technique=arguments.technique,
    )


def _baseline_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--baseline", type=Path, metavar="FILE", help="the output of an earlier `bench --json`; exit 1 on a regression")
    add("--max-slowdown", type=values.percentage, default=0.05, metavar="PERCENT", help="default: 5%%")
