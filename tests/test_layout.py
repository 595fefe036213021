from collections import Counter
from pathlib import Path

import foamcgm


def test_no_folder_holds_more_than_25_modules():
    counts = Counter(path.parent for path in Path(foamcgm.__file__).parent.rglob("*.py"))
    assert max(counts.values()) <= 25, counts.most_common(1)
