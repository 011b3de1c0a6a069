"""The shop that `benchmarks.agent` runs its agent in: five tools whose results depend on their arguments alone."""

from typing import NamedTuple


class Order(NamedTuple):
    customer: str
    item: str
    city: str


ORDERS = {
    "A17": Order("Mara", "lamp", "Leeds"),
    "B42": Order("Tom", "chair", "Porto"),
    "C58": Order("Ines", "desk", "Graz"),
    "D23": Order("Omar", "rug", "Turin"),
    "E91": Order("Lena", "mirror", "Ghent"),
    "F36": Order("Ravi", "shelf", "Malmo"),
    "G74": Order("Yuki", "stool", "Lyon"),
}
PRICES = {"lamp": 35, "chair": 89, "desk": 240, "rug": 125, "mirror": 64, "shelf": 52, "stool": 29}
STOCK = {"lamp": 112, "chair": 207, "desk": 303, "rug": 411, "mirror": 506, "shelf": 614, "stool": 709}


def find_order(customer: str) -> str:
    """Finds a customer's order id."""
    for order_id, order in ORDERS.items():
        if order.customer.lower() == customer.lower():
            return f"The order id is {order_id}."
    return "No such customer."


def get_order(order_id: str) -> str:
    """Gives an order's item and city."""
    if order := ORDERS.get(order_id.upper()):
        return f"Item: {order.item}. City: {order.city}."
    return "No such order."


def cancel_order(order_id: str) -> str:
    """Cancels an order."""
    if order := ORDERS.get(order_id.upper()):
        return f"Cancelled. Refund: {PRICES[order.item]} euros."
    return "No such order."


def get_price(item: str) -> str:
    """Gives an item's price."""
    if price := PRICES.get(item.lower()):
        return f"{price} euros."
    return "No such item."


def restock(item: str, quantity: int) -> str:
    """Adds to an item's stock."""
    if stock := STOCK.get(item.lower()):
        return f"The stock is now {stock + quantity}."
    return "No such item."


TOOLS = [find_order, get_order, cancel_order, get_price, restock]
