"""The `facebits` process."""

import atexit
import gc


def run() -> None:
    # Searching the libraries' objects for garbage, as they load and again at the end, would take a
    # quarter of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from facebits.cli import main

    main(prog_name="facebits")


if __name__ == "__main__":
    run()
