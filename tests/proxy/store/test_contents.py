from hypothesis import given
from hypothesis import strategies as st

from runback_proxy.store import contents

# Digests that overlap each other, so that a match can fall between two of them.
digests = st.lists(st.sampled_from([b"a" * 16, b"b" * 16, b"a" * 8 + b"b" * 8, b"c" * 16])).map(b"".join)


@given(digests, digests, digests)
def test_a_request_comes_back_however_its_conversation_has_grown(request_, dialogue, later):
    assert contents.unpack_request(contents.pack_request(request_, dialogue), dialogue + later) == request_


def test_a_long_request_with_a_new_prompt_and_a_window_stays_small():
    dialogue = b"".join(n.to_bytes(2) * 8 for n in range(1, 1000))
    assert len(contents.pack_request(b"s" * 16 + dialogue[16 * 300 :], dialogue)) < 32
