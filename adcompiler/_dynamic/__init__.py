"""Module paths that released dumps and pickles name. Nothing else may import them."""
