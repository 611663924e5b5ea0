"""Reads the files of InstanceHA, for `hacontroller import`."""
