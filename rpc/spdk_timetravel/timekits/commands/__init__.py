# SPDX-License-Identifier: BSD-3-Clause
"""One module per subcommand. Each has add_arguments(parser) and run(client, args).

One that needs no target at its start sets OFFLINE, and has run(args) instead.
A module is found by its name, without any underscore at the end.
The first line of a module's docstring is its summary in --help, and the rest its description.
"""
