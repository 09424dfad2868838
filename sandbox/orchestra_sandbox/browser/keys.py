"""Turns a key's name, such as `Shift+Tab`, into the fields of a keyboard event."""

from orchestra_sandbox.browser.devtools import BrowserError, Message

_MODIFIERS = {"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "cmd": 4, "shift": 8}
_CODES = {
    "Backspace": 8,
    "Tab": 9,
    "Enter": 13,
    "Escape": 27,
    "Space": 32,
    "PageUp": 33,
    "PageDown": 34,
    "End": 35,
    "Home": 36,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
    "Delete": 46,
    **{f"F{number}": 111 + number for number in range(1, 13)},
}
_NAMES = {name.lower().removeprefix(prefix): name for name in _CODES for prefix in ("", "arrow")}
_NAMES |= {"return": "Enter", "esc": "Escape", " ": "Space"}
_TYPED = {"Enter": "\r", "Space": " "}


def key_event(combination: str) -> Message:
    """Return the fields that the events for pressing and releasing a key share."""
    *held, last = combination[:-1].split("+")
    last += combination[-1:]
    name = _NAMES.get(last.lower())
    if not (name or len(last) == 1) or not all(key.lower() in _MODIFIERS for key in held):
        raise BrowserError(f"`{combination[:50]}` is no key. Name one like `Enter`, `a` or `Shift+Tab`.")
    modifiers = sum({_MODIFIERS[key.lower()] for key in held})
    if name:
        event = {"key": " " if name == "Space" else name, "code": name, "windowsVirtualKeyCode": _CODES[name]}
    elif last.isascii() and last.isalnum():
        code = f"{'Key' if last.isalpha() else 'Digit'}{last.upper()}"
        event = {"key": last, "code": code, "windowsVirtualKeyCode": ord(last.upper())}
    else:
        event = {"key": last}
    text = _TYPED.get(name, "") if name else last
    return {**event, "modifiers": modifiers, "text": "" if modifiers & ~_MODIFIERS["shift"] else text}
