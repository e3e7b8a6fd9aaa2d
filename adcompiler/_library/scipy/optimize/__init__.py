"""Root finders and minimisers. Their iterations are never differentiated."""
