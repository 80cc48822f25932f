"""The hooks, and the discovery of the plugins that implement them."""
