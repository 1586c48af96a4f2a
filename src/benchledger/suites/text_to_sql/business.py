"""Generates the business's database, as a SQL script.

Its rows expose the usual mistakes: customers who never ordered, orders without an employee or not
yet shipped, prices that differ from the list, and a product on two lines of one order. Amounts are
multiples of 0.25, which floats hold exactly, so no tie depends on the order of a sum.
"""

from collections.abc import Sequence
from datetime import date, timedelta
from random import Random

from benchledger.suites.names import firms, names

SCHEMA = """\
CREATE TABLE customers (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  region TEXT NOT NULL -- 'North', 'South', 'East' or 'West'
);
CREATE TABLE employees (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  manager_id INTEGER REFERENCES employees (id) -- NULL for the director
);
CREATE TABLE products (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  category TEXT NOT NULL, -- 'Garden', 'Kitchen', 'Lighting', 'Office' or 'Tools'
  list_price REAL NOT NULL -- today's price in the catalogue
);
CREATE TABLE orders (
  id INTEGER PRIMARY KEY,
  customer_id INTEGER NOT NULL REFERENCES customers (id),
  employee_id INTEGER REFERENCES employees (id), -- who took it; NULL if it was placed online
  placed_on TEXT NOT NULL, -- YYYY-MM-DD
  shipped_on TEXT, -- YYYY-MM-DD; NULL unless the status is 'shipped'
  status TEXT NOT NULL, -- 'open', 'shipped' or 'cancelled'
  shipping_fee REAL NOT NULL
);
CREATE TABLE order_lines ( -- a product may be on several lines of one order
  order_id INTEGER NOT NULL REFERENCES orders (id),
  product_id INTEGER NOT NULL REFERENCES products (id),
  quantity INTEGER NOT NULL, -- units
  unit_price REAL NOT NULL -- the price charged; a line's value is quantity * unit_price
);"""

REGIONS = ("North", "South", "East", "West")
CATEGORIES = ("Garden", "Kitchen", "Lighting", "Office", "Tools")
FIRST_DAY = date(2023, 1, 1)
DAYS = 730

_CUSTOMERS, _BUYERS, _EMPLOYEES, _PRODUCTS, _ORDERS = 44, 40, 12, 20, 480

_Row = tuple[int | float | str | None, ...]


def business_script(seed: int) -> str:
    random = Random(f"text_to_sql business {seed}")
    customers: dict[str, None] = {}
    while len(customers) < _CUSTOMERS:
        customers[firms(random, 1)[0]] = None
    prices = [random.randint(20, 480) / 4 for _ in range(_PRODUCTS)]
    products = zip(names(random, _PRODUCTS), prices, strict=True)
    tables: dict[str, Sequence[_Row]] = {
        "customers": [(n, name, REGIONS[n % 4]) for n, name in enumerate(customers, 1)],
        "employees": [
            (n, name, None if n == 1 else 1 if n <= 4 else 2 + n % 3)
            for n, name in enumerate(names(random, _EMPLOYEES), 1)
        ],
        "products": [(n, name, CATEGORIES[n % 5], p) for n, (name, p) in enumerate(products, 1)],
        "orders": [_order(random, n) for n in range(1, _ORDERS + 1)],
        "order_lines": [
            _line(random, n, prices)
            for n in range(1, _ORDERS + 1)
            for _ in range(random.randint(1, 4))
        ],
    }
    return "\n".join([SCHEMA, *(_insert(table, rows) for table, rows in tables.items())])


def _order(random: Random, number: int) -> _Row:
    placed = FIRST_DAY + timedelta(random.randrange(DAYS))
    status = random.choices(("shipped", "open", "cancelled"), (6, 2, 2))[0]
    shipped = str(placed + timedelta(random.randint(1, 21))) if status == "shipped" else None
    employee = random.randint(1, _EMPLOYEES) if random.random() < 0.7 else None
    fee = random.randint(0, 160) / 4
    return number, random.randint(1, _BUYERS), employee, str(placed), shipped, status, fee


def _line(random: Random, order: int, prices: Sequence[float]) -> _Row:
    product = random.randrange(len(prices))
    charged = round(prices[product] * random.choice((0.75, 0.9, 1, 1, 1.1)) * 4) / 4
    return order, product + 1, random.randint(1, 24), charged


def _insert(table: str, rows: Sequence[_Row]) -> str:
    """Writes an INSERT statement. No generated name holds a quote, so `repr` gives valid SQL."""
    values = (",".join("NULL" if cell is None else repr(cell) for cell in row) for row in rows)
    return f"INSERT INTO {table} VALUES ({'),('.join(values)});"
