"""Prices, stock and orders."""


def shipping_fee(total: int, express: bool) -> int:
    """Return the fee for shipping an order that is worth `total`. Standard shipping costs 5, and is free when the
    total is 50 or more. Express shipping always costs 12, whatever the order is worth.

    >>> shipping_fee(20, False)
    5
    """
    if express:
        return 12
    return 0 if total >= 50 else 5


def sold_out(stock: dict[str, int]) -> list[str]:
    """The dictionary `stock` maps the name of each product to the number of units that are left on the shelf.
    Return the names of the products that have no units left, in alphabetical order.

    >>> sold_out({"tea": 0, "jam": 4, "egg": 0})
    ['egg', 'tea']
    """
    return sorted(name for name, units in stock.items() if units == 0)


def basket_total(basket: list[tuple[str, int, int]]) -> int:
    """Each line of a shopping basket holds the name of a product, its unit price in cents and the quantity that was
    bought. Return what the whole basket costs in cents. An empty basket costs nothing.

    >>> basket_total([("pen", 150, 2), ("ink", 400, 1)])
    700
    """
    return sum(price * quantity for _, price, quantity in basket)


def price_tag(cents: int) -> str:
    """Write a price, given as a whole number of cents, for a tag in a shop: a dollar sign, the dollars, a point,
    and exactly two digits for the cents. A price of zero is written as the word "free".

    >>> price_tag(1205)
    '$12.05'
    >>> price_tag(0)
    'free'
    """
    return f"${cents // 100}.{cents % 100:02d}" if cents else "free"


def three_for_two(price: int, quantity: int) -> int:
    """In a sale, every third unit of a product is free. Given the price of one unit and the number of units that a
    customer takes, return the amount that the customer has to pay.

    >>> three_for_two(10, 3)
    20
    >>> three_for_two(10, 4)
    30
    """
    return price * (quantity - quantity // 3)


def affordable(prices: list[int], budget: int) -> int:
    """A shopper walks past items in the given order, and buys each one that she can still afford, skipping those
    that cost more than the money she has left. Return the money that she has left at the end.

    >>> affordable([6, 5, 3], 10)
    1
    """
    for price in prices:
        if price <= budget:
            budget -= price
    return budget


def restock(stock: dict[str, int], target: int) -> dict[str, int]:
    """The shop wants at least `target` units of every product. Return a dictionary that says how many units of each
    product must be ordered to reach it. Leave out the products that need no order.

    >>> restock({"tea": 2, "jam": 9}, 5)
    {'tea': 3}
    """
    return {name: target - units for name, units in stock.items() if units < target}


def split_bill(cents: int, people: int) -> list[int]:
    """Split a bill between one or more people as evenly as whole cents allow. Return what each person pays. When
    the bill does not divide evenly, the people at the start of the list pay one cent more than the others.

    >>> split_bill(100, 3)
    [34, 33, 33]
    """
    share, extra = divmod(cents, people)
    return [share + 1] * extra + [share] * (people - extra)


def best_coupon(total: int, coupons: list[tuple[int, int]]) -> int:
    """Each coupon is a pair: the least total at which it may be used, and the amount that it takes off. Only one
    coupon may be used. Return the lowest amount that the customer can pay, which is never less than zero.

    >>> best_coupon(60, [(50, 10), (100, 30), (20, 5)])
    50
    """
    off = max((amount for least, amount in coupons if total >= least), default=0)
    return max(0, total - off)


def tiered_cost(units: int) -> int:
    """Electricity is billed in tiers. The first 100 units cost 3 cents each, the next 200 units cost 5 cents each,
    and every unit after those costs 8 cents. Return the bill in cents for the given number of units.

    >>> tiered_cost(120)
    400
    """
    return 3 * min(units, 100) + 5 * min(max(units - 100, 0), 200) + 8 * max(units - 300, 0)


def mask_card(number: str) -> str:
    """Hide a card number for a receipt. Replace every digit with a star, except for the last four digits. Spaces
    and hyphens stay where they are, and do not count as digits.

    >>> mask_card("1234 5678 90")
    '**** **78 90'
    """
    hidden = sum(char.isdigit() for char in number) - 4
    shown = ""
    for char in number:
        if char.isdigit() and hidden > 0:
            char, hidden = "*", hidden - 1
        shown += char
    return shown


def fill_orders(stock: int, orders: list[int]) -> list[int]:
    """Orders for one product are served in turn from a limited stock. Each order gets what it asks for, or whatever
    is left if that is less. Return how many units each order gets.

    >>> fill_orders(10, [4, 5, 3, 2])
    [4, 5, 1, 0]
    """
    served = []
    for order in orders:
        served.append(min(order, stock))
        stock -= served[-1]
    return served


def spend_by_customer(sales: list[tuple[str, int]]) -> dict[str, int]:
    """Each sale is a pair of a customer's name and an amount. A negative amount is a refund, and should be ignored.
    Return a dictionary with the total that each customer spent. A customer who had only refunds does not appear.

    >>> spend_by_customer([("ann", 5), ("bo", 2), ("ann", 3), ("bo", -2)])
    {'ann': 8, 'bo': 2}
    """
    totals: dict[str, int] = {}
    for name, amount in sales:
        if amount >= 0:
            totals[name] = totals.get(name, 0) + amount
    return totals


def stars(rating: int) -> str:
    """Draw the rating of a product, a whole number from 0 to 5, as a string of five characters: one "*" for each
    point of the rating, followed by one "-" for each point that is missing.

    >>> stars(3)
    '***--'
    """
    return "*" * rating + "-" * (5 - rating)


def boxes_needed(orders: list[int], size: int) -> int:
    """Each order is a number of items, and a box holds at most `size` items. Items of different orders never share
    a box. Return how many boxes are needed to send all of the orders.

    >>> boxes_needed([5, 12], 10)
    3
    """
    return sum((order + size - 1) // size for order in orders)


def overdrafts(balance: int, payments: list[int]) -> int:
    """An account starts with a balance of zero or more. Each payment is taken from it in turn. Whenever a payment
    leaves the balance below zero, the bank at once takes a further fee of 10. Return the final balance.

    >>> overdrafts(20, [15, 10])
    -15
    """
    for payment in payments:
        balance -= payment
        if balance < 0:
            balance -= 10
    return balance
