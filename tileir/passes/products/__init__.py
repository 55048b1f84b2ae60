"""How each dot is multiplied, and where its operands and its accumulator live."""
