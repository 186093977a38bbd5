"""Where pygls's own handling of the protocol falls short."""

from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, lsp_method


class Protocol(LanguageServerProtocol):
    @lsp_method(types.WORKSPACE_EXECUTE_COMMAND)
    async def lsp_workspace__execute_command(self, params: types.ExecuteCommandParams) -> None:  # type: ignore[override]
        """pygls gives a command only its arguments, without the progress token, and does not pass a cancel on to it."""
        if params.command not in self.fm.commands:
            raise JsonRpcInvalidParams(f"there is no command {params.command}; there is: {', '.join(self.fm.commands)}")
        await self.fm.commands[params.command](params)

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls leaves a request unanswered if it cannot read it, or if it comes after `shutdown`."""
        is_request = data.keys() >= {"jsonrpc", "id", "method"}
        try:
            if is_request and self._shutdown:
                raise JsonRpcInvalidRequest("the server has been shut down")
            return super().structure_message(data)
        except JsonRpcException as error:
            if is_request:
                self._send_response(data["id"], error=error.to_response_error())
            raise
