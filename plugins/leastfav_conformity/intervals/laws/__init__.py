"""The law of the likelihood ratio: exact, by a formula that checks allow, or simulated."""
