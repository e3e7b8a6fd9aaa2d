"""Where compiled code is kept between processes, and the lock under which it is made."""
