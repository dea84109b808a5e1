"""Selection of bodies (parliaments and chambers), so that they are never pooled implicitly."""

from collections.abc import Iterable, Sequence

from dissensus.errors import SettingsError

UNNAMED_BODY = "unnamed"
"""The value of the `body` setting that selects rows with a null body."""


def select_bodies(
    available: Iterable[str | None], requested: Sequence[str], setting_name: str
) -> list[str | None]:
    """Return the `available` bodies that match `requested`, ignoring case. None represents rows with a null body.

    Raises SettingsError, naming `setting_name`, if several bodies are available and none is requested, or if a
    requested body is not available.
    """
    ordered = sorted(set(available), key=lambda body: body or "")
    bodies = {(body or UNNAMED_BODY).casefold(): body for body in ordered}
    names = ", ".join(bodies)
    if not requested and len(bodies) > 1:
        raise SettingsError(
            f"The input mixes {len(bodies)} bodies: {names}. Set {setting_name} to one, or to a list to pool them."
        )
    if not requested or set(bodies) <= {UNNAMED_BODY}:
        return list(bodies.values())
    keys = {body.strip().casefold() for body in requested}
    if missing := sorted(keys - bodies.keys()):
        raise SettingsError(f"{setting_name} names {', '.join(missing)}, but the input holds only {names}.")
    return [body for key, body in bodies.items() if key in keys]
