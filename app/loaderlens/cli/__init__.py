"""The `loaderlens` command. Spawned processes import this file too, so it imports nothing itself."""


def main() -> None:
    from loaderlens.cli.app import run

    run()
