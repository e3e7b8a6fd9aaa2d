"""The integrators that have no rule."""

from scipy import integrate

from adcompiler._library.solvers.iterated import through_iterations

through_iterations(integrate.OdeSolver.step, "an OdeSolver", "solve_ivp")
through_iterations(integrate.tanhsinh, "tanhsinh", "quad")
through_iterations(integrate.cubature, "cubature", "nquad")
through_iterations(integrate.nsum, "nsum", "a sum of enough terms")
