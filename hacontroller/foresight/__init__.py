"""What `check`, `audit` and `plan` work out before anything fails."""
