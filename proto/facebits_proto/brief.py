"""Short answers in one piece, which costs each end little more than half of what a stream does.

A call with the header gets a stream of exactly one message, so it may be made as a unary call.
"""

HEADER = ("facebits-one-message", "1")
METHODS = ("Search", "Identify", "Verify")
MAX_BYTES = 1 << 20  # a longer answer is refused
