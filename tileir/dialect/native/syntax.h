// The `custom<...>` directives of the ops' formats. ODS chooses their names and their parameters.
#pragma once

#include <mlir/IR/OpImplementation.h>

namespace tileir {

using Operand = mlir::OpAsmParser::UnresolvedOperand;

// Operands without their types, which are those of the values. One that is defined further down is `%x(type)`.
mlir::ParseResult parseValue(mlir::OpAsmParser&, Operand&, mlir::Type&);
mlir::ParseResult parseValue(mlir::OpAsmParser&, std::optional<Operand>&, mlir::Type&);
mlir::ParseResult parseValues(mlir::OpAsmParser&, llvm::SmallVectorImpl<Operand>&, llvm::SmallVectorImpl<mlir::Type>&);
void printValue(mlir::OpAsmPrinter&, mlir::Operation*, mlir::Value, mlir::Type);
void printValues(mlir::OpAsmPrinter&, mlir::Operation*, mlir::OperandRange, mlir::TypeRange);

// Result types, which may be left out where they are those of an operand.
mlir::ParseResult parseTypeLike(mlir::OpAsmParser&, mlir::Type like, mlir::Type&);
mlir::ParseResult parseTypeLike(mlir::OpAsmParser&, mlir::TypeRange like, llvm::SmallVectorImpl<mlir::Type>&);
void printTypeLike(mlir::OpAsmPrinter&, mlir::Operation*, mlir::TypeRange like, mlir::TypeRange);

// An attribute in its short form. Any other is in parentheses, so that every op prints and parses back, valid or not.
// Plain: `3`, `"text"`, `@symbol`, a type, or a list of those. Word: `max`, or a list. Flag: nothing, for true.
mlir::ParseResult parsePlain(mlir::OpAsmParser&, mlir::Attribute&);
mlir::ParseResult parseWord(mlir::OpAsmParser&, mlir::Attribute&);
mlir::OptionalParseResult parseWordIfAny(mlir::OpAsmParser&, mlir::Attribute&);
mlir::ParseResult parseFlag(mlir::OpAsmParser&, mlir::Attribute&);
void printPlain(mlir::OpAsmPrinter&, mlir::Operation*, mlir::Attribute);
void printWord(mlir::OpAsmPrinter&, mlir::Operation*, mlir::Attribute);
void printWordIfAny(mlir::OpAsmPrinter&, mlir::Operation*, mlir::Attribute);
void printFlag(mlir::OpAsmPrinter&, mlir::Operation*, mlir::Attribute);

// `tile.name %a, %b {attributes} : result types`
mlir::ParseResult parsePluginOp(mlir::OpAsmParser&, mlir::OperationState&);
void printPluginOp(mlir::Operation*, mlir::OpAsmPrinter&, llvm::StringRef default_dialect);

}  // namespace tileir
