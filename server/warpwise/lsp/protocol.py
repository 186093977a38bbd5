"""Where pygls's own handling of the protocol falls short."""

from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams
from pygls.protocol import LanguageServerProtocol, lsp_method


class Protocol(LanguageServerProtocol):
    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> None:  # type: ignore[override]
        """pygls gives a command only its arguments, without the progress token, and does not pass a cancel on to it."""
        if params.command not in self.fm.commands:
            raise JsonRpcInvalidParams(f"there is no command {params.command}; there is: {', '.join(self.fm.commands)}")
        await self.fm.commands[params.command](params)
