"""Defines the templates of the questions: filters, joins, aggregates and window functions."""

from dataclasses import dataclass
from datetime import date, timedelta
from random import Random

from benchledger.suites.sampling import Level
from benchledger.suites.text_to_sql.business import CATEGORIES, DAYS, FIRST_DAY, REGIONS

WITH_CUSTOMERS = "orders o JOIN customers c ON c.id = o.customer_id"
LINES = "JOIN order_lines l ON l.order_id = o.id JOIN products p ON p.id = l.product_id"
VALUE = "SUM(l.quantity * l.unit_price)"
LIVE = "o.status <> 'cancelled'"

# Mistakes that several questions share, as replacements in their SQL.
AT_LIST_PRICE = ("l.unit_price", "p.list_price")
CANCELLED_TOO = (LIVE, "1")
SHIPPED_ONLY = (LIVE, "o.status = 'shipped'")

# Spelled out, because strftime follows the locale.
_MONTHS = "January February March April May June July August September October November December"

_WAIT = "julianday(o.shipped_on) - julianday(o.placed_on)"

_MONTH = "strftime('%Y-%m', o.placed_on)"
_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth"}


@dataclass(frozen=True)
class Question:
    """A question with its reference query, and variants of the query that test the instance."""

    text: str
    sql: str
    reasoning: str
    mistakes: tuple[tuple[str, str], ...]
    """Plausible mistakes, as replacements in `sql`. Each must change the result."""
    same: tuple[tuple[str, str], ...] = ()
    """Other fair readings of the question, also as replacements. None may change the result."""


@dataclass(frozen=True)
class QuestionValues:
    """The random values that fill in a template, which uses only those that it needs."""

    first: date
    last: date
    region: str
    category: str
    few: int
    days: int
    amount: int

    @classmethod
    def drawn(cls, random: Random) -> "QuestionValues":
        length = random.randint(60, 300)
        first = FIRST_DAY + timedelta(random.randrange(DAYS - length))
        return cls(
            first=first,
            last=first + timedelta(length),
            region=random.choice(REGIONS),
            category=random.choice(CATEGORIES),
            few=random.randint(2, 5),
            days=random.randint(5, 15),
            amount=random.randint(10, 30),
        )

    @property
    def period(self) -> str:
        return f"from {_format_date(self.first)} to {_format_date(self.last)}"

    @property
    def between(self) -> str:
        return f"BETWEEN '{self.first}' AND '{self.last}'"

    @property
    def placed(self) -> str:
        return f"o.placed_on {self.between}"

    @property
    def any_time(self) -> tuple[str, str]:
        """The mistake of leaving out the period, as a replacement in the query."""
        return self.placed, "1"


def _format_date(day: date) -> str:
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"


def order_search(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"Which orders placed {v.period} were placed online and have a shipping fee of more "
            f"than {v.amount}? Return their ids.",
            f"SELECT o.id FROM orders o WHERE {v.placed} AND o.employee_id IS NULL "
            f"AND o.shipping_fee > {v.amount}",
            "An online order has no employee, which takes IS NULL. Filter on the date and the fee.",
            (("IS NULL", "= NULL"), (" AND o.employee_id IS NULL", ""), v.any_time),
        )
    if level == "medium":
        either = f"o.status = 'open' OR o.shipping_fee > {v.amount}"
        return Question(
            f"Among the orders placed {v.period}, find those that are open, or have a shipping fee "
            f"of more than {v.amount}, or both. Leave out any that the employee with id {v.few} "
            "took. Return their ids.",
            f"SELECT o.id FROM orders o WHERE {v.placed} AND ({either}) "
            f"AND o.employee_id IS NOT {v.few}",
            "Bracket the OR. Online orders stay in, and <> would drop them for their NULL.",
            ((f"({either})", either), ("IS NOT", "<>"), (f"o.employee_id IS NOT {v.few}", "1")),
        )
    return Question(
        f"Which orders placed {v.period} have a shipping fee above the average fee of all the same "
        "customer's orders, of any date and status, and were placed on a Saturday or Sunday? "
        "Return their ids.",
        f"SELECT o.id FROM orders o WHERE {v.placed} AND strftime('%w', o.placed_on) IN ('0', '6') "
        "AND o.shipping_fee > (SELECT AVG(x.shipping_fee) FROM orders x "
        "WHERE x.customer_id = o.customer_id)",
        "strftime('%w') gives Sunday as '0'. The average is a subquery on the order's customer.",
        (("('0', '6')", "('6', '7')"), (" WHERE x.customer_id = o.customer_id", "")),
    )


def deliveries(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"Of the orders shipped {v.period}, which {v.few} have the highest shipping fees? "
            "Return the id and the fee, highest fee first.",
            f"SELECT o.id, o.shipping_fee FROM orders o WHERE o.shipped_on {v.between} "
            f"ORDER BY o.shipping_fee DESC LIMIT {v.few}",
            "Filter on the day of shipping, sort by the fee, and keep the first rows.",
            (("o.shipped_on", "o.placed_on"), ("DESC", "ASC")),
        )
    if level == "medium":
        return Question(
            f"Which orders shipped {v.period} were shipped more than {v.days} days after they were "
            "placed? Return the id and the number of days.",
            f"SELECT o.id, {_WAIT} FROM orders o WHERE o.shipped_on {v.between} "
            f"AND {_WAIT} > {v.days}",
            "Dates are text, so subtract their julianday values. The period is that of shipping.",
            ((_WAIT, "o.shipped_on - o.placed_on"), (" > ", " >= ")),
        )
    return Question(
        f"Which orders placed {v.period} and not cancelled were still unshipped at the end of the "
        "calendar month in which they were placed? Return their ids.",
        f"SELECT o.id FROM orders o WHERE {v.placed} AND {LIVE} AND (o.shipped_on IS NULL "
        "OR strftime('%Y-%m', o.shipped_on) > strftime('%Y-%m', o.placed_on))",
        "Such an order was shipped in a later month, or is still open and has no shipping date.",
        (("o.shipped_on IS NULL", "0"), CANCELLED_TOO),
    )


def buyers(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"Which customers in the {v.region} region placed an order {v.period} whose status is "
            "shipped? Return each name once.",
            f"SELECT DISTINCT c.name FROM {WITH_CUSTOMERS} WHERE c.region = '{v.region}' "
            f"AND {v.placed} AND o.status = 'shipped'",
            "Join orders to customers. A customer with several such orders is listed once.",
            (("DISTINCT ", ""), (" AND o.status = 'shipped'", "")),
        )
    if level == "medium":
        return Question(
            f"For every customer in the {v.region} region, how many orders did they place "
            f"{v.period} that were not cancelled? Return the name and the number, which may be 0.",
            "SELECT c.name, COUNT(o.id) FROM customers c LEFT JOIN orders o "
            f"ON o.customer_id = c.id AND {v.placed} AND {LIVE} "
            f"WHERE c.region = '{v.region}' GROUP BY c.id",
            "A left join keeps customers without orders only if the conditions on orders are in "
            "its ON clause. Count the order's id, which is NULL for them.",
            (("LEFT JOIN", "JOIN"), ("COUNT(o.id)", "COUNT(*)"), CANCELLED_TOO),
        )
    mine = f"o.customer_id = c.id AND {v.placed} AND {LIVE}"
    ordered = f"EXISTS (SELECT 1 FROM orders o WHERE {mine})"
    return Question(
        f"Consider only orders placed {v.period} and not cancelled. Which customers placed at "
        f"least one of them, but ordered no {v.category} product in any of them? Return their "
        "names.",
        f"SELECT c.name FROM customers c WHERE {ordered} "
        f"AND NOT EXISTS (SELECT 1 FROM orders o {LINES} WHERE {mine} "
        f"AND p.category = '{v.category}')",
        "One subquery shows that an order exists, and another that none holds the category. "
        "Having a line of another category is not enough.",
        ((ordered, "1"), ("p.category =", "p.category <>"), CANCELLED_TOO),
    )


def staff(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"List the open orders placed {v.period} that an employee took. Return the order's id "
            "and the employee's name.",
            "SELECT o.id, e.name FROM orders o JOIN employees e ON e.id = o.employee_id "
            f"WHERE {v.placed} AND o.status = 'open'",
            "An inner join to employees leaves out the online orders.",
            (("JOIN", "LEFT JOIN"), v.any_time),
        )
    if level == "medium":
        return Question(
            f"Which employees took no order placed {v.period} by a customer in the {v.region} "
            "region, whatever its status? Return their names.",
            "SELECT e.name FROM employees e WHERE e.id NOT IN (SELECT o.employee_id "
            f"FROM {WITH_CUSTOMERS} WHERE {v.placed} AND c.region = '{v.region}' "
            "AND o.employee_id IS NOT NULL)",
            "Exclude those who took one. A NULL from an online order would make NOT IN never true.",
            ((" AND o.employee_id IS NOT NULL", ""), (f"c.region = '{v.region}'", "1")),
        )
    return Question(
        f"For each employee who manages someone, how many different orders placed {v.period}, of "
        f"any status, hold a {v.category} product and were taken by their direct reports? Return "
        "the manager's name and the number, leaving out managers for whom it is 0.",
        "SELECT m.name, COUNT(DISTINCT o.id) FROM employees m "
        "JOIN employees e ON e.manager_id = m.id JOIN orders o ON o.employee_id = e.id "
        f"{LINES} WHERE {v.placed} AND p.category = '{v.category}' GROUP BY m.id",
        "Join employees to themselves, then on to orders and products. The lines repeat an order, "
        "so count distinct orders.",
        (("DISTINCT ", ""), ("o.employee_id = e.id", "o.employee_id = m.id")),
    )


def sales(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"How many units of {v.category} products are in the orders placed {v.period} that "
            "were not cancelled? Return one number.",
            f"SELECT SUM(l.quantity) FROM orders o {LINES} WHERE {v.placed} AND {LIVE} "
            f"AND p.category = '{v.category}'",
            "Add up the quantities of the category's lines. Open orders count.",
            (("SUM(", "COUNT("), CANCELLED_TOO, SHIPPED_ONLY),
        )
    if level == "medium":
        return Question(
            f"Which {v.few} customers have the highest total value of lines in orders placed "
            f"{v.period} and not cancelled? Return the name and that total, highest first.",
            f"SELECT c.name, {VALUE} AS total FROM {WITH_CUSTOMERS} {LINES} "
            f"WHERE {v.placed} AND {LIVE} GROUP BY c.id ORDER BY total DESC LIMIT {v.few}",
            "Sum quantity times the price charged for each customer, sort, and keep the first.",
            (AT_LIST_PRICE, CANCELLED_TOO, SHIPPED_ONLY),
        )
    return Question(
        "An order's bill is the value of its lines plus its shipping fee. For each region that has "
        f"such orders, what is the average bill of the orders placed {v.period} and not cancelled? "
        "Return the region and the average.",
        f"SELECT region, AVG(bill) FROM (SELECT c.region, {VALUE} + o.shipping_fee AS bill "
        f"FROM {WITH_CUSTOMERS} {LINES} WHERE {v.placed} AND {LIVE} GROUP BY o.id) GROUP BY region",
        "First total each order, with its fee once and not once a line. Then average by region.",
        (("+ o.shipping_fee", "+ SUM(o.shipping_fee)"), ("BY o.id", "BY l.rowid"), AT_LIST_PRICE),
    )


def order_counts(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"For each status among the orders placed {v.period}, how many different customers "
            "placed an order with that status in that period? Return the status and the number.",
            "SELECT o.status, COUNT(DISTINCT o.customer_id) FROM orders o "
            f"WHERE {v.placed} GROUP BY o.status",
            "Group by status, and count each customer once.",
            (("DISTINCT ", ""), v.any_time),
        )
    if level == "medium":
        return Question(
            f"For each region with orders placed {v.period}, what percentage of those orders was "
            "cancelled? Return the region and the percentage, from 0 to 100.",
            "SELECT c.region, 100.0 * SUM(o.status = 'cancelled') / COUNT(*) "
            f"FROM {WITH_CUSTOMERS} WHERE {v.placed} GROUP BY c.region",
            "Divide the cancelled orders by all orders, as floats: integers would be cut off.",
            (("100.0", "100"), ("= 'cancelled'", "<> 'shipped'")),
        )
    below = "l.unit_price < p.list_price"
    return Question(
        f"Consider only orders placed {v.period} and not cancelled. For each product that is in at "
        f"least {v.days} different ones, what percentage of its units was charged below its list "
        "price? Return the product's name and the percentage, from 0 to 100.",
        f"SELECT p.name, 100.0 * SUM(l.quantity * ({below})) / SUM(l.quantity) FROM orders o "
        f"{LINES} WHERE {v.placed} AND {LIVE} GROUP BY p.id "
        f"HAVING COUNT(DISTINCT o.id) >= {v.days}",
        "Weigh each line by its quantity. HAVING counts distinct orders, since lines repeat them.",
        (("l.quantity", "1"), (" < ", " <= "), ("DISTINCT ", "")),
    )


def ranks(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"Rank the open orders placed {v.period} by shipping fee, with rank 1 for the highest. "
            "Equal fees share a rank, and the next rank follows without a gap. Return the order's "
            "id and its rank.",
            "SELECT o.id, DENSE_RANK() OVER (ORDER BY o.shipping_fee DESC) FROM orders o "
            f"WHERE {v.placed} AND o.status = 'open'",
            "Shared ranks without gaps are DENSE_RANK.",
            (("DENSE_RANK", "RANK"), ("DENSE_RANK", "ROW_NUMBER")),
        )
    if level == "medium":
        return Question(
            "In each category, which product has the highest total value of lines in orders placed "
            f"{v.period} and not cancelled? Return the category, the product's name and that "
            "total.",
            f"SELECT category, name, total FROM (SELECT p.category, p.name, {VALUE} AS total, "
            f"RANK() OVER (PARTITION BY p.category ORDER BY {VALUE} DESC) AS place FROM orders o "
            f"{LINES} WHERE {v.placed} AND {LIVE} GROUP BY p.id) WHERE place = 1",
            "Total each product, rank the totals within its category, and keep the first.",
            (("PARTITION BY p.category ", ""), AT_LIST_PRICE, CANCELLED_TOO),
            same=(("RANK", "ROW_NUMBER"),),
        )
    return Question(
        f"Total each customer's value of lines in orders placed {v.period} and not cancelled. In "
        f"each region, which customer has the {_ORDINALS[v.few]} highest total, and what "
        "percentage of the whole region's total is theirs? Leave out customers without such "
        "orders. Return the region, the customer's name and the percentage, from 0 to 100.",
        f"WITH totals AS (SELECT c.region, c.name, {VALUE} AS total FROM {WITH_CUSTOMERS} {LINES} "
        f"WHERE {v.placed} AND {LIVE} GROUP BY c.id) SELECT region, name, share FROM (SELECT *, "
        "100.0 * total / SUM(total) OVER (PARTITION BY region) AS share, RANK() OVER "
        f"(PARTITION BY region ORDER BY total DESC) AS place FROM totals) WHERE place = {v.few}",
        "Total each customer. Take the region's sum and the rank as windows, and only then filter.",
        (("OVER (PARTITION BY region)", "OVER ()"), AT_LIST_PRICE, CANCELLED_TOO),
        same=(("RANK", "ROW_NUMBER"), ("RANK", "DENSE_RANK")),
    )


def sequences(v: QuestionValues, level: Level) -> Question:
    if level == "easy":
        return Question(
            f"Take the open orders placed {v.period}, by the day they were placed and then by id. "
            "Return each one's id and the running total of their shipping fees up to and including "
            "it, in that order.",
            "SELECT o.id, SUM(o.shipping_fee) OVER (ORDER BY o.placed_on, o.id) FROM orders o "
            f"WHERE {v.placed} AND o.status = 'open' ORDER BY o.placed_on, o.id",
            "A sum over a window in the order of day and id. The ids are not in the order of days.",
            (("(ORDER BY o.placed_on, o.id)", "()"), ("o.placed_on, o.id", "o.id")),
        )
    if level == "medium":
        return Question(
            f"Total the value of lines in orders placed {v.period} and not cancelled, by the month "
            "they were placed in. Return each month that has such orders as YYYY-MM, and its total "
            "minus that of the month listed before it (NULL for the first), earliest month first.",
            f"SELECT month, total - LAG(total) OVER (ORDER BY month) FROM (SELECT {_MONTH} AS "
            f"month, {VALUE} AS total FROM orders o {LINES} WHERE {v.placed} AND {LIVE} "
            "GROUP BY month) ORDER BY month",
            "Total each month, then subtract the previous row's total with LAG.",
            (("LAG(", "LEAD("), ("LAG(total)", "LAG(total, 1, 0)"), AT_LIST_PRICE, CANCELLED_TOO),
        )
    return Question(
        f"Consider only orders placed {v.period} and not cancelled. For each customer in the "
        f"{v.region} region with at least two of them, what is the longest gap, in days, between "
        "placing one and placing the next? Return the customer's name and the number of days.",
        "SELECT name, MAX(gap) FROM (SELECT c.name, julianday(o.placed_on) - "
        "julianday(LAG(o.placed_on) OVER (PARTITION BY c.id ORDER BY o.placed_on)) AS gap "
        f"FROM {WITH_CUSTOMERS} WHERE {v.placed} AND {LIVE} AND c.region = '{v.region}') "
        "WHERE gap IS NOT NULL GROUP BY name",
        "LAG within each customer gives the previous day. A first order has no gap.",
        (("PARTITION BY c.id ", ""), ("MAX(gap)", "SUM(gap)"), CANCELLED_TOO),
    )
