"""`run --dry-run`: the controller behind ports that change nothing."""
