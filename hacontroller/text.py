"""Names and messages come from tenants and devices. They are shown, never obeyed."""


def plain(text: str) -> str:
    """Spell out line breaks, escape codes and the like, so that they cannot forge a line or move a cursor."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
