"""The dialect's Python class. MLIR gives ops their classes only if it can import a module named after the dialect."""

from mlir import ir
from mlir.dialects._ods_common import _cext

_cext.globals.append_dialect_search_prefix(__package__)


@_cext.register_dialect
class TileDialect(ir.Dialect):
    DIALECT_NAMESPACE = "tile"


register_operation = _cext.register_operation(TileDialect, replace=True)  # a plugin may be loaded again
