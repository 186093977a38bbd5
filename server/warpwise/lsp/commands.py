"""The names of the commands, and one of them for a kernel."""

from lsprotocol import types

from warpwise.engine.reports import KernelOutline
from warpwise.lsp.snapshots import Snapshot

OPTIMIZE = "warpwise.optimize"
APPLY_REWRITE = "warpwise.applyRewrite"
PORT = "warpwise.port"
APPLY_PORT = "warpwise.applyPort"
BENCHMARK = "warpwise.benchmark"
EXPLAIN = "warpwise.explain"
SET_WORKLOAD = "warpwise.setWorkload"
SELECT_LAUNCH = "warpwise.selectLaunch"
SHOW_REPORT = "warpwise.showReport"
"""The client's own, if it has opted in to our extensions."""


def command(title: str, name: str, snapshot: Snapshot, kernel: KernelOutline, **more: object) -> types.Command:
    return types.Command(title, name, arguments=[snapshot.target(kernel) | more])
