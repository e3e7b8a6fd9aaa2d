"""What `testing.check_grads` is made of. It shares no code with the compiler that it checks."""
