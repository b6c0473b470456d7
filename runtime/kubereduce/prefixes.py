"""Compare how two strings begin."""


def shared_length[Text: (str, bytes)](one: Text, other: Text) -> int:
    """Return the length of their common prefix."""
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
