"""What crosses between Python and a typed program: inputs, outputs, and the guards on them."""
