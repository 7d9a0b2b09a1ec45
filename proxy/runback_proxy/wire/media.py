"""`data:` URLs, the neutral form of media that travels inside a message."""


def data_url(media_type: str, data: str) -> str:
    return f"data:{media_type};base64,{data}"


def split_data_url(source: str) -> tuple[str, str] | None:
    """The media type and the base64 data, or None for any other source."""
    if not source.startswith("data:"):
        return None
    media_type, found, data = source[5:].partition(";base64,")
    return (media_type, data) if found else None


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://", "data:"))
