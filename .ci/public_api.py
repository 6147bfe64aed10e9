"""Compares the public API, as rustdoc shows it for the facade crate, with the promised one in api.txt.

Usage: public_api.py DOC_FOLDER [--update]
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

SNAPSHOT = Path(__file__).parent.parent / "api.txt"
HEADING = re.compile(r'<pre class="rust item-decl">(.*?)</pre>|<h([34]) class="code-header">(.*?)</h\2>', re.DOTALL)
PROMISED_AUTO_TRAITS = re.compile(r" (Send|Sync) for ")
# Other crates' types, and second names for ours.
NAME_ONLY = re.compile(r"prelude::|(Bytes|Complex|Result|bf16|f16)$")


def plain(markup: str) -> str:
    markup = re.sub(r"<summary.*?</summary>|ⓘ", "", markup, flags=re.DOTALL)
    text = " ".join(html.unescape(re.sub(r"<[^>]+>", "", re.sub(r"</?div[^>]*>", " ", markup))).split())
    text = re.sub(r"// (Required|Provided) methods? ", "", text)
    return re.sub(r"\( |,? \)", lambda match: match[0].strip(" ,"), text).rstrip(",")


def declarations(page: str) -> Iterator[str]:
    # What comes through Deref or a blanket implementation follows from the rest.
    page = re.sub(r'<h2 id="deref-methods.*?(?=<h2 id="trait-impl)|<h2 id="blanket-impl.*', "", page, flags=re.DOTALL)
    own, _, automatic = page.partition('<h2 id="synthetic-implementations"')
    is_of_a_trait = False
    for declaration, level, heading in HEADING.findall(own):
        if declaration.startswith("<code>pub trait"):
            yield plain(declaration)
            is_of_a_trait = True
        elif declaration and not declaration.startswith("<code>macro_rules"):
            yield plain(declaration)
        elif level == "3":
            is_of_a_trait = " for " in plain(heading)
            if is_of_a_trait:
                yield plain(heading)
        elif level and (not is_of_a_trait or plain(heading).startswith("type ")):
            yield plain(heading)
    for _, _, heading in HEADING.findall(automatic):
        if PROMISED_AUTO_TRAITS.search(plain(heading)):
            yield plain(heading)


def public_api(crate: Path) -> set[str]:
    lines = set()
    for page in crate.rglob("*.*.html"):
        kind, name, _ = page.name.split(".")
        path = "::".join([*page.relative_to(crate).parent.parts, name])
        text = page.read_text(encoding="utf-8")
        is_redirect = "http-equiv" in text[:500]
        if not is_redirect and not re.match(r"prelude::\w+::", path):
            own = set() if NAME_ONLY.match(path) else set(declarations(text))
            lines |= {f"{path}: {line}" for line in own or {kind}}
    return lines


def main() -> int:
    current = public_api(Path(sys.argv[1]) / "tensorweir")
    if sys.argv[2:] == ["--update"]:
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(current)), encoding="utf-8")
    promised = set(SNAPSHOT.read_text(encoding="utf-8").splitlines())
    for line in sorted(promised - current):
        print(f"promised, but gone: {line}")
    for line in sorted(current - promised):
        print(f"new, and to be promised with --update or hidden: {line}")
    return int(current != promised)


if __name__ == "__main__":
    sys.exit(main())
