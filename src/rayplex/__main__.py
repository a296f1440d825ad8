"""The entry point of the `rayplex` command."""

import gc


def main() -> None:
    # Collecting while modules load, and again over all of them at exit, would be a fifth of a short command's time.
    gc.disable()
    from rayplex.cli.main import cli

    gc.freeze()
    gc.enable()
    cli(prog_name="rayplex")


if __name__ == "__main__":
    main()
