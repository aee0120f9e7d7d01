"""EANT: evolving the structure and weights of networks, offline and while they work."""
