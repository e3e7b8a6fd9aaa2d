"""Types a function, differentiates the typed program, and generates code for it."""
