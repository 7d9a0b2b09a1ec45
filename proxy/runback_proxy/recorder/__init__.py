"""From spooled exchanges to stored conversations: decode, link, redact, write."""
