"""How many threads compiled code may use. The machinery behind them is loaded on demand."""


def set_num_threads(n: int) -> None:
    """Let large array operations use up to `n` threads. Results do not depend on it."""
    from adcompiler._compiler.backends.llvm import support

    support.set_num_threads(n)


def get_num_threads() -> int:
    """The limit on threads, the calling one included."""
    from adcompiler._compiler.backends.llvm import support

    return support.get_num_threads()
