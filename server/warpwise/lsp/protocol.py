"""Where pygls's own handling of the protocol falls short."""

import logging
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcInvalidRequest
from pygls.protocol import LanguageServerProtocol, lsp_method


class RequestFailedError(JsonRpcException):
    CODE = types.LSPErrorCodes.RequestFailed.value


def is_worth_logging(record: logging.LogRecord) -> bool:
    """pygls logs a traceback for every error that it answers with."""
    return not (record.exc_info and isinstance(record.exc_info[1], RequestFailedError))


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
