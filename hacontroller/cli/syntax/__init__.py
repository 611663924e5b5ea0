"""The commands and their flags. Each names its function, which is imported only when it runs."""
