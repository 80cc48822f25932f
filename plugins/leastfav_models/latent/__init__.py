"""Y = A(X, γ) + B(X, γ) V, with a latent X that is integrated out numerically."""
