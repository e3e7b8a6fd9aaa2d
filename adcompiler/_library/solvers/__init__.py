"""The derivatives of exact solutions, whichever solver found their values.

Differentiating a solver's iterations is wrong, since they stop when the value has converged. So the
solver gives the value alone, and these modules work out the derivatives from the problem. They are
plain Python around the user's function, which both engines differentiate, to any order.

A function goes to `engine.natively` as a `functools.partial` of a module's own function, with all
that it needs among its arguments.
"""
