"""The bundled conformity indices, and how their levels are set."""
