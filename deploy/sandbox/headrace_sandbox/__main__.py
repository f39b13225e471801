"""The sandbox's command line."""

import click

from headrace_sandbox.traffic.cli import traffic


@click.group(commands=[traffic])
def main() -> None:
    """Real servers and sample traffic for Headrace."""


@main.command()
@click.option(
    "--duration",
    type=click.FloatRange(0, min_open=True),
    help="Stop after this many seconds, and fail unless every route moved data.",
)
def demo(duration: float | None) -> None:
    """Run the three daemons on local servers, until Ctrl-C."""
    # The traffic commands also run where the servers' dependencies are not installed.
    from headrace_sandbox.demo.run import run_demo

    run_demo(duration)


@main.command()
def reference() -> None:
    """Rewrite the files that are generated from the settings and the metrics."""
    from headrace_sandbox.reference import files

    for path, text in files().items():
        path.write_text(text)


if __name__ == "__main__":
    main()
