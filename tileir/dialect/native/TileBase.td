// The dialect, its types and its attributes. TileOps.td has the ops.

#ifndef TILE_BASE
#define TILE_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tileir";
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let hasConstantMaterializer = 1;
  let isExtensible = 1;  // by plugins
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let usePropertiesForAttributes = 0;  // the generic form of tile IR version 1 has none
  let extraClassDeclaration = "void register_ops();";
}

class Tile_Type<string name, string spelling> : TypeDef<Tile_Dialect, name> {
  let mnemonic = spelling;
  let summary = "!tile." # spelling;
}

def Tile_View : Tile_Type<"View", "view"> {
  let parameters = (ins "::mlir::RankedTensorType":$cells, "::mlir::StringAttr":$access);
  let assemblyFormat = "`<` $cells `,` $access `>`";
  let genVerifyDecl = 1;
}

def Tile_List : Tile_Type<"List", "list"> {
  let parameters = (ins "ViewType":$member);
  let assemblyFormat = "`<` qualified($member) `>`";
}

def Tile_Barrier : Tile_Type<"Barrier", "barrier">;
def Tile_Captured : Tile_Type<"Captured", "captured">;
def Tile_Pipe : Tile_Type<"Pipe", "pipe">;
def Tile_Accumulator : Tile_Type<"Accumulator", "accumulator">;
def Tile_PingPong : Tile_Type<"PingPong", "ping_pong">;
def Tile_Mailbox : Tile_Type<"Mailbox", "mailbox">;

def Tile_Registers : AttrDef<Tile_Dialect, "Registers"> {
  let mnemonic = "registers";
  let parameters = (ins "::mlir::Attribute":$registers, "::mlir::Attribute":$lanes, "::mlir::Attribute":$warps);
  let assemblyFormat = "`<` $registers `,` $lanes `,` $warps `>`";
}

def Tile_Panels : AttrDef<Tile_Dialect, "Panels"> {
  let mnemonic = "panels";
  let parameters = (ins "::mlir::Attribute":$padded, "::mlir::Attribute":$inner_panel_swizzle);
  let assemblyFormat = "`<` $padded `,` $inner_panel_swizzle `>`";
}

def Tile_AnyPointer : Type<CPred<"::llvm::isa<::mlir::LLVM::LLVMPointerType>($_self)">, "a pointer">;
def Tile_Pointer : Type<CPred<"$_self == ::mlir::LLVM::LLVMPointerType::get($_self.getContext())">, "!llvm.ptr">,
                   BuildableType<"::mlir::LLVM::LLVMPointerType::get($_builder.getContext())">;

// ODS does not check the segment of an operand that must be there.
class Tile_SingleOperands<list<int> numbers> : PredOpTrait<
    "`operandSegmentSizes` gives 1 to each operand that is neither optional nor a list",
    And<!foreach(number, numbers, CPred<"getODSOperandIndexAndLength(" # number # ").second == 1">)>>;

// MLIR checks the counts and the kinds of types. The Python class checks the rest, attributes included.
class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits> {
  // Python builds the ops, so one builder will do. The rest would only slow the install.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "::mlir::ValueRange":$values), [{
    $_state.addTypes(types);
    $_state.addOperands(values);
  }]>];
}

// A read of a view, which may do more than read.
class Tile_ViewReadOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let extraClassDefinition = [{
    void $cppClass::getEffects(::llvm::SmallVectorImpl<::mlir::MemoryEffects::EffectInstance>& effects) {
      add_effects_of_reading(*this, getView(), effects);
    }
  }];
}

#endif
