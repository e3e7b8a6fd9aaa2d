"""The generated Python for a call, as a module for people to read.

`rehearsal` finds the typed program, `functions` differentiates it and its helpers, `escapes` and
`wording` put it in the user's terms, and `modules` writes it out.
"""
