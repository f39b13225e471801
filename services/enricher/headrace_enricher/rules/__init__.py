"""The rules that both modes share: whose child a document is, and what it inherits."""
