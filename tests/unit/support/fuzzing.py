"""Inputs that are nearly right, since those get furthest into a parser."""

import copy

from hypothesis import strategies as st

_ODD_VALUES = [
    *(None, True, 0, -1, 0.5, 1e-320, 1e308, float("inf"), float("nan"), 2**31, 2**63, 10**30),
    *(
        "",
        " ",
        "x",
        "a",
        "0",
        "-1",
        "0s",
        "1e99",
        "9" * 60 + "h",
        "a/b",
        "İ",
        "http://[",
        "x" * 300,
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59"),
    *([], [None], ["x"], [[]], [{}], {}, {"": None}, {"x": {"x": 1}}),
]
_ODD_BYTES = [
    *(character.encode() for character in "\0\t\n\r \"'[]{}:,-#&*!|>%?\ufeff"),
    *(b"", b"\xff", b"\x80" * 2000, b"&a ", b"*a ", b"<<: ", b"!!set ", b"!!binary ", b"\n---\n"),
]


def spliced(*pieces):
    """Text made of the pieces, or now and then of anything."""
    return st.lists(st.sampled_from(pieces), max_size=6).map("".join) | st.text(max_size=8)


@st.composite
def damaged(draw, sample):
    """The bytes of a text, with up to three runs replaced."""
    data = bytearray(sample.encode() if isinstance(sample, str) else sample)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data[start : start + draw(st.integers(0, 4))] = draw(st.sampled_from(_ODD_BYTES))
    return bytes(data)


@st.composite
def mutated(draw, sample):
    """A tree of dicts and lists, with one value replaced or removed, or one key changed."""
    root = [copy.deepcopy(sample)]
    holder, key = draw(st.sampled_from(list(_places(root))))
    value = copy.deepcopy(draw(st.sampled_from(_ODD_VALUES)))
    change = draw(st.sampled_from(["replace", "replace", "replace", "remove", "rename"]))
    if change == "replace" or holder is root:
        holder[key] = value
    elif change == "rename" and isinstance(holder, dict):
        holder[draw(st.sampled_from(["", "x", "1", "a.b/c"]))] = holder.pop(key)
    else:
        del holder[key]
    return root[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
        yield holder, key
