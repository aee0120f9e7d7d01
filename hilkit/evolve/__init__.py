"""Searches for policies. Optimisers offer ask and tell and own no I/O."""
