"""Users' functions of parameters, evaluated at many values at once."""
