// The dialect, and the two functions that Python calls.
#include "dialect.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/CAPI/IR.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/DialectImplementation.h>
#include <mlir/Transforms/InliningUtils.h>

#include "syntax.h"

using namespace mlir;  // the generated parsers count on it

#include "TileDialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "TileAttributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "TileTypes.cpp.inc"

namespace tileir {
namespace {

// A layout is long, and many types have it, so it is printed once.
struct LayoutAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream& name) const override {
    if (!isa<RegistersAttr, PanelsAttr>(attribute)) return AliasResult::NoAlias;
    name << (isa<RegistersAttr>(attribute) ? RegistersAttr::getMnemonic() : PanelsAttr::getMnemonic());
    return AliasResult::FinalAlias;
  }
};

struct AlwaysInlined : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;

  bool isLegalToInline(Operation*, Region*, bool, IRMapping&) const override { return true; }
};

}  // namespace

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "TileAttributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "TileTypes.cpp.inc"
      >();
  addInterfaces<LayoutAliases, AlwaysInlined>();
  register_ops();
}

Operation* TileDialect::materializeConstant(OpBuilder& builder, Attribute value, Type type, Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> error, RankedTensorType, StringAttr access) {
  if (access == "const" || access == "mut" || access == "shared") return success();
  return error() << R"(a view's access must be "const", "mut" or "shared", got )" << access;
}

}  // namespace tileir

#define TILEIR_EXPORT extern "C" __attribute__((visibility("default")))

TILEIR_EXPORT void tileir_load_dialect(MlirContext context) { unwrap(context)->loadDialect<tileir::TileDialect>(); }

// A plugin's op. Its Python class checks all of its rules, and MLIR's passes assume that it has every effect.
TILEIR_EXPORT void tileir_declare_op(MlirContext context, const char* mnemonic) {
  auto* dialect = unwrap(context)->getLoadedDialect<tileir::TileDialect>();
  const auto accept = [](mlir::Operation*) { return mlir::success(); };
  dialect->registerDynamicOp(mlir::DynamicOpDefinition::get(mnemonic, dialect, accept, accept, tileir::parsePluginOp,
                                                            tileir::printPluginOp));
}
