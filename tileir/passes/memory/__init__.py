"""How data moves: each access's path, the shared arena, and the barriers around both."""
