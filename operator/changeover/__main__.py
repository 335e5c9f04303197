"""`python -m changeover`: the same as the `changeover` command."""

from changeover.cli.main import main

main()
