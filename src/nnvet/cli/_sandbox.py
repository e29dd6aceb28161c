"""The option of commands that run a script in a sandbox."""

import click

consent_option = click.option(
    "--allow-unfenced",
    is_flag=True,
    help="Run without asking where the system cannot block writes and uploads.",
)
