"""Why a function is not ported."""

from warpwise.domain.errors import UnsupportedError
from warpwise.ir.nodes import Stmt
from warpwise.ir.tree import Tree, find


class DeclinedError(UnsupportedError):
    """No port of this function could be right, or could be checked."""


class BeyondAnalysisError(DeclinedError):
    """The analysis cannot make it parallel, but another algorithm might. The model may try."""


def line_in(tree: Tree) -> int | None:
    """Of the first statement that the user wrote."""
    return next((each.layout.line for each in find(tree, Stmt) if each.layout.line), None)


def declined(reason: str, place: Tree) -> DeclinedError:
    return DeclinedError(reason, None, line_in(place))


def beyond_analysis(reason: str, place: Tree) -> BeyondAnalysisError:
    return BeyondAnalysisError(reason, None, line_in(place))
