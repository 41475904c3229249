from rainshed.decoders.grib.cache import LruCache


def test_the_least_recently_used_give_way_by_weight():
    cache, made = LruCache(10, weight=len), []
    for text in ["aaaa", "b", "cc", "aaaa", "ddddd", "aaaa", "cc"]:
        assert cache.get(text, lambda text=text: made.append(text) or text) == text
    assert made == ["aaaa", "b", "cc", "ddddd", "cc"]
