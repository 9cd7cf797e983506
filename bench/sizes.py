"""Message sizes, as a sweep reads and prints them."""

UNITS = {"M": 1 << 20, "K": 1 << 10}
ELEMENT = 8  # bytes; the rows move doubles


def parse_size(text: str) -> int:
    return int(text.rstrip("KM")) * UNITS.get(text[-1], 1)


def ladder(steps: int) -> set[int]:
    """The powers of two, and between them odd numbers of elements, which fill no cache line or vector evenly."""
    return {ELEMENT * (int(2 ** (i / steps)) | (i % steps > 0)) for i in range(28 * steps)}


def parse_sizes(text: str, steps: int) -> list[int]:
    sizes = set()
    for item in text.upper().split(","):
        ends = [parse_size(end) for end in item.split("-")]
        sizes |= {*ends, *(size for size in ladder(steps) if ends[0] < size < ends[-1])}
    return sorted(sizes)


def label(size: int) -> str:
    return next((f"{size / unit:.3g}{letter}" for letter, unit in UNITS.items() if size >= unit), str(size))
