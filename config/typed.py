"""TOML as people type it, or paste it from a web page or a chat."""

import re
import tomllib
from typing import Any

from torquewatch.errors import InputError
from torquewatch.files import PathLike, read_text

FENCE = re.compile(r"\A\s*```\w*[ \t]*$|^```\s*\Z", re.MULTILINE)
LOOK_ALIKES = {"\u2212": "-", "\u200b": "", "\ufeff": ""} | dict.fromkeys(
    "\u00a0\u2002\u2003\u2007\u2009\u202f\u3000", " "
)
# Strings and comments come first, so that a look-alike inside one is left as it is.
TOKEN = re.compile(
    r'''"""(?s:\\.|[^\\])*?(?:"""|\Z)|"(?:\\.|[^"\\\n])*+"?|#.*|'''
    r"'''(?s:.*?)(?:'''|\Z)|'[^'\n]*'?|" + f"[{''.join(LOOK_ALIKES)}]"
)
# The settings of a large cell take 10 kB. Python's parser slows with the square of a key's parts.
MAX_TOML_BYTES, MAX_KEY_PARTS, MAX_WORD = 1 << 20, 16, 200
PAST_LIMITS = {
    rf"\.(?:[\w \t-]*+\.){{{MAX_KEY_PARTS - 1}}}": f"a key has over {MAX_KEY_PARTS} parts",
    rf"(?<!\w)\w{{{MAX_WORD + 1}}}": f"a number or a key is over {MAX_WORD} characters long",
}
REMEDIES = {
    "[\u2018\u2019\u201c\u201d\u201e]": 'Replace the curly quotes with straight ones (")',
    r'"[^"]*\\': "Put a path that has backslashes in single quotes, or write it with /",
    r"=\s*[-+]?\d+,\d": "Write a decimal point, not a comma",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case",
    r"=\s*[^\W\d]": "Put text in quotes",
}


def read_toml(path: PathLike, what: str) -> dict[str, Any]:
    pasted = FENCE.sub("", read_text(path, what, max_bytes=MAX_TOML_BYTES))
    text = TOKEN.sub(lambda found: LOOK_ALIKES.get(found[0], found[0]), pasted)
    bare = TOKEN.sub(lambda found: "\n" * found[0].count("\n"), text)
    for pattern, cause in PAST_LIMITS.items():
        if found := re.search(pattern, bare):
            number = bare.count("\n", 0, found.start()) + 1
            raise InputError(f"{path}, line {number}", cause, f"Check that it is a {what}")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1 if at else -1].strip()[:80]
        remedy = next(
            (remedy for sign, remedy in REMEDIES.items() if re.search(sign, line)),
            "Correct that line",
        )
        cause = f"not valid TOML: {error}" + (f", which reads {line!r}" if line else "")
        raise InputError(path, cause, remedy) from error
    except RecursionError as error:
        raise InputError(
            path, "its tables or lists are nested too deeply", f"Check that it is a {what}"
        ) from error
