import pytest
from pydantic import BaseModel, ValidationError

from taiyaku.utils.errors import convert_validation_error


class Item(BaseModel, extra="forbid"):
    width: int


class Order(BaseModel):
    items: list[Item]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        ({"widht": 1}, "a.toml: items.1.widht: unknown key. Did you mean 'width'?"),
        ({}, "a.toml: items.1.width: Field required."),
        ({"width": "x" * 1000}, f"a.toml: items.1.width={'x' * 60}…: Input should be a valid integer"),
    ],
)
def test_validation_error_names_key_and_value(item, expected):
    with pytest.raises(ValidationError) as caught:
        Order.model_validate({"items": [item]})
    assert str(convert_validation_error(caught.value, "a.toml: ", ["items", "width"])).startswith(expected)
