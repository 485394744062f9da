"""Users' text, made safe to print."""


def printable(text: object, most: int = 600) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive a terminal or hide."""
    shown = str(text)[: most + 1]
    if not shown.isprintable():
        shown = "".join(
            sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in shown
        )
    return shown if len(shown) <= most else shown[: most - 1] + "…"
