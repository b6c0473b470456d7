"""The `kubereduce` command. Its modules import what is heavy inside functions, so help is quick."""


def main() -> None:
    from kubereduce.cli.app import run_app

    run_app()
