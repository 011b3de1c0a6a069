from hypothesis import given
from hypothesis import strategies as st

from workbench.backends.local.child.text import Text

WORDS = st.text("ab\n你🙂", max_size=12)


@given(WORDS, st.lists(st.text("ab\n你🙂", min_size=1, max_size=3), max_size=2), st.sets(st.integers(0, 48)))
def test_cuts_at_any_byte_change_neither_the_text_nor_where_it_stops(written, stops, cuts):
    data, shown, text = written.encode(), "", Text(stops)
    for at in range(len(data)):
        if at in cuts:
            text = Text(stops, data[:at], len(shown))
        text.add(data[at : at + 1])
        shown += text.release()[0]
        if text.matched:
            break
    shown += text.release(everything=True)[0]
    found = [(written.index(stop) + len(stop), written.index(stop), stop) for stop in stops if stop in written]
    _, start, stop = min(found, default=(0, len(written), None))
    assert (shown, text.matched) == (written[:start], stop)
