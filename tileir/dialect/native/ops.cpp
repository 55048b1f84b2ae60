// The ops' generated parsers, printers and verifiers.
#include <mlir/Dialect/LLVMIR/LLVMTypes.h>
#include <mlir/IR/Builders.h>

#include "dialect.h"
#include "syntax.h"

#define GET_OP_CLASSES
#include "TileOps.cpp.inc"

void tileir::TileDialect::register_ops() {
  addOperations<
#define GET_OP_LIST
#include "TileOps.cpp.inc"
      >();
}
