// What MLIR's own passes may do with an op, where a trait cannot say it. The op may not have passed `tile.verify`.
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>

#include "dialect.h"

namespace tileir {
namespace {

using namespace mlir;

// Any other function may be given a view with layers.
bool is_kernels_argument(Value value) {
  const auto argument = dyn_cast<BlockArgument>(value);
  auto function = argument ? dyn_cast_if_present<func::FuncOp>(argument.getOwner()->getParentOp()) : nullptr;
  return function && function.isPublic() && argument.getOwner()->isEntryBlock();
}

// Whether reading `view` may call a user's function, which may write, or report a read out of bounds.
bool may_call_function(Value view) {
  SmallVector<Value> pending{view};
  DenseSet<Value> seen{view};
  while (!pending.empty()) {
    const Value next = pending.pop_back_val();
    if (is_kernels_argument(next)) continue;
    Operation* layer = next.getDefiningOp();
    if (!layer || layer->hasAttr("function") || !isa_and_present<TileDialect>(layer->getDialect())) return true;
    for (Value under : layer->getOperands())
      if (isa<ViewType>(under.getType()) && seen.insert(under).second) pending.push_back(under);
  }
  return false;
}

OpFoldResult operand_if_same_type(Operation* op) {
  return op->getOperand(0).getType() == op->getResult(0).getType() ? op->getOperand(0) : OpFoldResult();
}

bool is_integer(Attribute attribute, int64_t value) {
  const auto integer = dyn_cast<IntegerAttr>(attribute);
  return integer && integer.getValue().trySExtValue() == value;
}

}  // namespace

void add_effects_of_reading(Operation* read, Value view, SmallVectorImpl<MemoryEffects::EffectInstance>& effects) {
  effects.emplace_back(MemoryEffects::Read::get());
  const auto mode = read->getAttrOfType<StringAttr>("mode");
  if ((mode && mode == "reporting") || may_call_function(view)) effects.emplace_back(MemoryEffects::Write::get());
}

OpFoldResult DimOp::fold(FoldAdaptor) {
  for (auto [axis, extent] : llvm::enumerate(getView().getType().getCells().getShape()))
    if (is_integer(getAxis(), axis) && ShapedType::isStatic(extent)) return IntegerAttr::get(getType(), extent);
  return {};
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) { return operand_if_same_type(*this); }

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  auto inner = getValue().getDefiningOp<ReshapeOp>();
  if (inner && inner.getValue().getType() == getType()) return inner.getValue();
  return operand_if_same_type(*this);
}

OpFoldResult PermuteOp::fold(FoldAdaptor) {
  const auto axes = dyn_cast<ArrayAttr>(getAxes());
  const auto stays = [](auto axis) { return is_integer(axis.value(), axis.index()); };
  return axes && llvm::all_of(llvm::enumerate(axes), stays) ? operand_if_same_type(*this) : OpFoldResult();
}

}  // namespace tileir
