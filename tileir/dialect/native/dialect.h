// The classes that mlir-tblgen makes of TileBase.td and TileOps.td.
#pragma once

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/ExtensibleDialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "TileDialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "TileAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "TileTypes.h.inc"
#define GET_OP_CLASSES
#include "TileOps.h.inc"

namespace tileir {

void add_effects_of_reading(mlir::Operation* read, mlir::Value view,
                            llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects);

}  // namespace tileir
