"""Prices in cents, for a small shop."""


def format_price(cents: int) -> str:
    """
    >>> format_price(1250)
    '$12.50'
    """
    sign = "-" if cents < 0 else ""
    dollars, rest = divmod(abs(cents), 100)
    return f"{sign}${dollars}.{rest:02d}"


def parse_price(text: str) -> int:
    """The cents in a price such as "$12.50"."""
    if not text.startswith("$"):
        raise ValueError("a price starts with $")
    dollars, _, cents = text[1:].partition(".")
    if not dollars.isdecimal() or len(cents) != 2 or not cents.isdecimal():
        raise ValueError("a price has dollars and two digits of cents")
    return int(dollars) * 100 + int(cents)


def discount(cents: int, quantity: int) -> int:
    """What is taken off a line of an order."""
    if quantity >= 100:
        return cents * quantity // 5
    if quantity >= 10:
        return cents * quantity // 10
    return 0


def shipping(grams: int, country: str, express: bool = False) -> int:
    if grams <= 0:
        raise ValueError("a parcel has a weight")
    cents = 400 if country == "US" else 1500
    if grams > 2000:
        cents += (grams - 2000) // 10
    return cents * 2 if express else cents
