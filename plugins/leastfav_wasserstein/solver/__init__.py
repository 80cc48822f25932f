"""The game between a gain and the distributions in the balls, and its certified solution."""
