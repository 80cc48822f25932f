"""The minimax problem on finitely many nodes. It knows constraints, but no model or index."""
