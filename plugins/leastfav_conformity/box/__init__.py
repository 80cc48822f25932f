"""The minimax problem on a whole box: find the nodes that matter, then solve on those."""
