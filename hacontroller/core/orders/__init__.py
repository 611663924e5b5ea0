"""The operator's commands, as changes to records. No controller needs to be running."""
