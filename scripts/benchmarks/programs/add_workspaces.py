"""add_workspaces.py ID... creates workspaces, and pays for start-up only once."""

import sys

from ralphterm.cli.workspace import create

for workspace_id in sys.argv[1:]:
    create(workspace_id)
