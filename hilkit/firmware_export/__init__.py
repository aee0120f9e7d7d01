"""Generators of C and Lua controllers."""
