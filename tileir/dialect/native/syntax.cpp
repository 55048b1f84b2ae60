#include "syntax.h"

#include <mlir/IR/Builders.h>

#include <thread>

namespace tileir {
namespace {

using namespace mlir;

// MLIR's parser has no call that gives the type of a named value. It does name that type when a use expects another.
ParseResult find_type(OpAsmParser& parser, const Operand& operand, Type& type) {
  if (succeeded(parser.parseOptionalLParen())) return failure(parser.parseType(type) || parser.parseRParen());
  const Type probe = TupleType::get(parser.getContext());
  SmallVector<Value, 1> found;
  type = {};
  {
    const ScopedDiagnosticHandler listener(parser.getContext(), [&, own = std::this_thread::get_id()](Diagnostic& said) {
      if (std::this_thread::get_id() != own) return failure();
      for (const DiagnosticArgument& part : said.getArguments())
        if (part.getKind() == DiagnosticArgument::DiagnosticArgumentKind::Type) type = part.getAsType();
      return success();
    });
    (void)parser.resolveOperand(operand, probe, found);
  }
  if (type) return success();
  const std::string number = operand.number ? "#" + std::to_string(operand.number) : "";
  return parser.emitError(operand.location) << "use of undeclared SSA value name '" << operand.name << number << "'";
}

// A block may come after one that it dominates.
bool is_defined_below(Value value, Operation* user) {
  Block* home = value.getParentBlock();
  Region* region = home ? home->getParent() : nullptr;
  if (!region || region->hasOneBlock() || !user->getBlock()) return false;
  Block* block = region->findAncestorBlockInRegion(*user->getBlock());
  while (block && (block = block->getNextNode()) != home) continue;
  return block == home;
}

using ParseAttribute = ParseResult (*)(OpAsmParser&, Attribute&);
using PrintAttribute = void (*)(OpAsmPrinter&, Operation*, Attribute);

OptionalParseResult parse_parenthesised(OpAsmParser& parser, Attribute& attribute) {
  if (parser.parseOptionalLParen()) return std::nullopt;
  return failure(parser.parseAttribute(attribute) || parser.parseRParen());
}

OptionalParseResult parse_list(OpAsmParser& parser, Attribute& attribute, ParseAttribute parse_item) {
  if (parser.parseOptionalLSquare()) return parse_parenthesised(parser, attribute);
  SmallVector<Attribute> items;
  const auto item = [&] { return parse_item(parser, items.emplace_back()); };
  if (parser.parseOptionalRSquare() && (parser.parseCommaSeparatedList(item) || parser.parseRSquare())) return failure();
  attribute = parser.getBuilder().getArrayAttr(items);
  return success();
}

void print_list(OpAsmPrinter& printer, Attribute attribute, PrintAttribute print_item) {
  if (const auto items = dyn_cast<ArrayAttr>(attribute)) {
    printer << '[';
    llvm::interleaveComma(items, printer, [&](Attribute item) { print_item(printer, nullptr, item); });
    printer << ']';
  } else {
    printer << '(' << attribute << ')';
  }
}

// A string may have a type, which only the long form shows.
StringAttr untyped_string(Attribute attribute) {
  const auto text = dyn_cast<StringAttr>(attribute);
  return text && isa<NoneType>(text.getType()) ? text : StringAttr();
}

}  // namespace

ParseResult parseValue(OpAsmParser& parser, Operand& operand, Type& type) {
  return failure(parser.parseOperand(operand) || find_type(parser, operand, type));
}

ParseResult parseValue(OpAsmParser& parser, std::optional<Operand>& operand, Type& type) {
  return parseValue(parser, operand.emplace(), type);
}

ParseResult parseValues(OpAsmParser& parser, SmallVectorImpl<Operand>& operands, SmallVectorImpl<Type>& types) {
  Operand first;
  const OptionalParseResult any = parser.parseOptionalOperand(first);
  if (!any.has_value()) return success();
  if (*any || find_type(parser, operands.emplace_back(first), types.emplace_back())) return failure();
  while (succeeded(parser.parseOptionalComma()))
    if (parseValue(parser, operands.emplace_back(), types.emplace_back())) return failure();
  return success();
}

void printValue(OpAsmPrinter& printer, Operation* op, Value value, Type type) {
  printer << value;
  if (is_defined_below(value, op)) printer << '(' << type << ')';
}

void printValues(OpAsmPrinter& printer, Operation* op, OperandRange values, TypeRange) {
  llvm::interleaveComma(values, printer, [&](Value value) { printValue(printer, op, value, value.getType()); });
}

ParseResult parseTypeLike(OpAsmParser& parser, Type like, Type& type) {
  type = like;
  return parser.parseOptionalColon() ? success() : parser.parseType(type);
}

ParseResult parseTypeLike(OpAsmParser& parser, TypeRange like, SmallVectorImpl<Type>& types) {
  if (succeeded(parser.parseOptionalColon())) return parser.parseTypeList(types);
  types.assign(like.begin(), like.end());
  return success();
}

void printTypeLike(OpAsmPrinter& printer, Operation*, TypeRange like, TypeRange types) {
  if (types != like) printer << " : " << types;
}

ParseResult parsePlain(OpAsmParser& parser, Attribute& attribute) {
  if (const auto list = parse_list(parser, attribute, parsePlain); list.has_value()) return *list;
  for (const bool truth : {false, true}) {  // which `parseOptionalInteger` would read as 0 and -1
    attribute = parser.getBuilder().getBoolAttr(truth);
    if (succeeded(parser.parseOptionalKeyword(truth ? "true" : "false"))) return success();
  }
  // `parseAttribute` would take the colon and the op's result type for the type of a number or of a string.
  int64_t number = 0;
  if (const auto integer = parser.parseOptionalInteger(number); integer.has_value()) {
    attribute = parser.getBuilder().getI64IntegerAttr(number);
    return *integer;
  }
  if (std::string text; succeeded(parser.parseOptionalString(&text))) {
    attribute = parser.getBuilder().getStringAttr(text);
    return success();
  }
  return parser.parseAttribute(attribute);
}

void printPlain(OpAsmPrinter& printer, Operation*, Attribute attribute) {
  if (const auto integer = dyn_cast<IntegerAttr>(attribute); integer && integer.getType().isSignlessInteger(64))
    printer << integer.getInt();
  else if (untyped_string(attribute) || isa<FlatSymbolRefAttr>(attribute))
    printer << attribute;
  else if (const auto type = dyn_cast<TypeAttr>(attribute); type && !isa<FunctionType>(type.getValue()))
    printer << type.getValue();
  else
    print_list(printer, attribute, printPlain);
}

OptionalParseResult parseWordIfAny(OpAsmParser& parser, Attribute& attribute) {
  std::string word;
  if (parser.parseOptionalKeywordOrString(&word)) return parse_list(parser, attribute, parseWord);
  attribute = parser.getBuilder().getStringAttr(word);
  return success();
}

ParseResult parseWord(OpAsmParser& parser, Attribute& attribute) {
  const OptionalParseResult word = parseWordIfAny(parser, attribute);
  return word.has_value() ? *word : parser.emitError(parser.getCurrentLocation(), "expected a word");
}

void printWord(OpAsmPrinter& printer, Operation*, Attribute attribute) {
  if (const StringAttr word = untyped_string(attribute))
    printer.printKeywordOrString(word);
  else
    print_list(printer, attribute, printWord);
}

void printWordIfAny(OpAsmPrinter& printer, Operation* op, Attribute attribute) { printWord(printer, op, attribute); }

ParseResult parseFlag(OpAsmParser& parser, Attribute& attribute) {
  attribute = parser.getBuilder().getBoolAttr(true);
  const OptionalParseResult other = parse_parenthesised(parser, attribute);
  return other.has_value() ? *other : success();
}

void printFlag(OpAsmPrinter& printer, Operation*, Attribute attribute) {
  if (attribute != BoolAttr::get(attribute.getContext(), true)) printer << '(' << attribute << ')';
}

// An op without operands has `()` in their place, or the next op's results would be taken for them.
ParseResult parsePluginOp(OpAsmParser& parser, OperationState& state) {
  SmallVector<Operand> operands;
  SmallVector<Type> types;
  const SMLoc start = parser.getCurrentLocation();
  if (parser.parseOptionalLParen() ? parseValues(parser, operands, types) : parser.parseRParen()) return failure();
  return failure(parser.resolveOperands(operands, types, start, state.operands) ||
                 parser.parseOptionalAttrDict(state.attributes) || parser.parseOptionalColonTypeList(state.types));
}

void printPluginOp(Operation* op, OpAsmPrinter& printer, StringRef) {
  printer << op->getName().getStringRef();
  printer << (op->getNumOperands() ? " " : "()");
  printValues(printer, op, op->getOperands(), {});
  printer.printOptionalAttrDict(op->getAttrs());
  if (op->getNumResults()) printer << " : " << op->getResultTypes();
}

}  // namespace tileir
