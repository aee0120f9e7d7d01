"""Wind and complete models, fitted from a whole log or sample by sample."""
