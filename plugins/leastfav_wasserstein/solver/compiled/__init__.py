"""The solver's twin for small games, in compiled code. Importing its modules loads numba.

At a filter's sizes the general solver spends far longer on calls than on arithmetic. The twin only
proposes moves: its bounds come from certificate.py, compiled as it stands.
"""
