"""What `testing.check_grads` is made of."""
