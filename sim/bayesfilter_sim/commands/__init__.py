"""One module for each subcommand, holding a typer function called `command`.

They import the heavy work inside that function, which keeps ``--help`` fast.
"""
