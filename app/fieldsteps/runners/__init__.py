"""The ways to run an app: command line, container, MoveApps and batch."""
