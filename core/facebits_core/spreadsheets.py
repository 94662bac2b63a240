"""Keeping users' text from being run as a formula when a spreadsheet opens our CSV files."""

_UNSEEN = "\x01- \x7f-\xa0\xad\u1680\u180e\u2000-\u200f\u2028-\u202f\u205f-\u206f\u3000\ufeff"

# A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first. A cell
# that starts with an apostrophe gets one too, so that a reader can take the first one off again.
# Python and Arrow read this pattern alike.
NEEDS_APOSTROPHE = rf"^(['\t\r]|[{_UNSEEN}]*[-=+@])"
