"""Proofs about the likelihood over a whole box, by enclosures and branch and bound."""
