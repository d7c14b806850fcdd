from shop import (
    affordable,
    basket_total,
    best_coupon,
    boxes_needed,
    fill_orders,
    mask_card,
    overdrafts,
    price_tag,
    restock,
    shipping_fee,
    sold_out,
    spend_by_customer,
    split_bill,
    stars,
    three_for_two,
    tiered_cost,
)


def test_shipping_fee() -> None:
    assert shipping_fee(49, False) == 5
    assert shipping_fee(50, False) == 0
    assert shipping_fee(80, True) == 12
    assert shipping_fee(0, True) == 12
    assert shipping_fee(300, False) == 0


def test_sold_out() -> None:
    assert sold_out({}) == []
    assert sold_out({"a": 1}) == []
    assert sold_out({"z": 0, "m": 0, "b": 0}) == ["b", "m", "z"]
    assert sold_out({"oil": 2, "rye": 0}) == ["rye"]


def test_basket_total() -> None:
    assert basket_total([]) == 0
    assert basket_total([("a", 5, 0)]) == 0
    assert basket_total([("a", 3, 3), ("a", 3, 1)]) == 12
    assert basket_total([("a", 99, 10), ("b", 1, 7), ("c", 20, 2)]) == 1037


def test_price_tag() -> None:
    assert price_tag(7) == "$0.07"
    assert price_tag(100) == "$1.00"
    assert price_tag(99990) == "$999.90"
    assert price_tag(0) == "free"
    assert price_tag(45) == "$0.45"


def test_three_for_two() -> None:
    assert three_for_two(7, 0) == 0
    assert three_for_two(7, 2) == 14
    assert three_for_two(5, 6) == 20
    assert three_for_two(3, 11) == 24
    assert three_for_two(9, 1) == 9


def test_affordable() -> None:
    assert affordable([], 4) == 4
    assert affordable([5, 5, 5], 10) == 0
    assert affordable([20, 1, 9, 2], 8) == 5
    assert affordable([3], 2) == 2
    assert affordable([4, 7, 4, 1], 9) == 0


def test_restock() -> None:
    assert restock({}, 3) == {}
    assert restock({"a": 3}, 3) == {}
    assert restock({"a": 0, "b": 1, "c": 8}, 4) == {"a": 4, "b": 3}
    assert restock({"x": 9, "y": 10}, 10) == {"x": 1}


def test_split_bill() -> None:
    assert split_bill(10, 2) == [5, 5]
    assert split_bill(11, 4) == [3, 3, 3, 2]
    assert split_bill(2, 5) == [1, 1, 0, 0, 0]
    assert split_bill(0, 2) == [0, 0]
    assert split_bill(7, 1) == [7]


def test_best_coupon() -> None:
    assert best_coupon(30, []) == 30
    assert best_coupon(30, [(31, 9)]) == 30
    assert best_coupon(30, [(30, 9), (0, 2)]) == 21
    assert best_coupon(4, [(0, 10)]) == 0
    assert best_coupon(200, [(50, 10), (100, 30)]) == 170


def test_tiered_cost() -> None:
    assert tiered_cost(0) == 0
    assert tiered_cost(100) == 300
    assert tiered_cost(101) == 305
    assert tiered_cost(300) == 1300
    assert tiered_cost(350) == 1700


def test_mask_card() -> None:
    assert mask_card("123") == "123"
    assert mask_card("12345") == "*2345"
    assert mask_card("11-22-33-44") == "**-**-33-44"
    assert mask_card("4000 1234 5678 9010") == "**** **** **** 9010"
    assert mask_card("") == ""


def test_fill_orders() -> None:
    assert fill_orders(5, []) == []
    assert fill_orders(0, [1, 2]) == [0, 0]
    assert fill_orders(9, [2, 3]) == [2, 3]
    assert fill_orders(4, [6, 1]) == [4, 0]
    assert fill_orders(6, [3, 3, 3]) == [3, 3, 0]


def test_spend_by_customer() -> None:
    assert spend_by_customer([]) == {}
    assert spend_by_customer([("a", -1)]) == {}
    assert spend_by_customer([("a", 1), ("a", 2), ("a", 4)]) == {"a": 7}
    assert spend_by_customer([("a", 3), ("b", -3), ("c", 9), ("a", -1)]) == {"a": 3, "c": 9}


def test_stars() -> None:
    assert stars(0) == "-----"
    assert stars(1) == "*----"
    assert stars(4) == "****-"
    assert stars(5) == "*****"


def test_boxes_needed() -> None:
    assert boxes_needed([], 4) == 0
    assert boxes_needed([4, 8], 4) == 3
    assert boxes_needed([1, 1, 1], 5) == 3
    assert boxes_needed([0, 7], 3) == 3
    assert boxes_needed([9], 1) == 9


def test_overdrafts() -> None:
    assert overdrafts(5, []) == 5
    assert overdrafts(5, [5]) == 0
    assert overdrafts(5, [6, 1]) == -22
    assert overdrafts(100, [30, 30]) == 40
    assert overdrafts(0, [1, 1, 1]) == -33
