"""Keystone, Nova, Placement and Glance."""
