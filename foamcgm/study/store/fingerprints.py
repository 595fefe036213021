"""What a result was made from, in a form that can be stored and compared."""

from collections.abc import Mapping

Fingerprint = dict[str, str]  # the text of each setting, and the digest of each file


def changed(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    if then == now:
        return []
    return sorted(key for key in then.keys() | now.keys() if then.get(key) != now.get(key))
