"""The laws that need simulation or a search, and the statistical tests behind them."""
