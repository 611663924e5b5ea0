class LabError(Exception):
    """Something a person can put right. The message says what, and how."""


class CannotRun(LabError):
    """This machine cannot hold the lab."""
