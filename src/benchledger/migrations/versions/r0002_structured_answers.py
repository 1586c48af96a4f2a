"""A response's passages, data and time to the first token, and a score's statistics.

No event of format 0001 has any of them, so the rows that exist keep null.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TEXT = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def upgrade() -> None:
    op.add_column("responses", sa.Column("passages", _TEXT))
    op.add_column("responses", sa.Column("data", _TEXT))
    op.add_column("responses", sa.Column("first_token_s", sa.Double))
    op.add_column("scores", sa.Column("statistics", _TEXT))
