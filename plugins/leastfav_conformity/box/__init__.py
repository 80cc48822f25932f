"""The minimax problem on a continuous set: find the nodes that matter, and prove the rest."""
