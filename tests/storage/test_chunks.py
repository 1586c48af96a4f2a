from benchledger.domain.hashing import text_hash
from benchledger.storage.store import Batch, Store
from benchledger.storage.texts import read_texts


def test_a_query_about_more_values_than_one_statement_takes_finds_them_all(tmp_path):
    batch, hashes = Batch(), [text_hash(str(n)) for n in range(40_000)]
    stored = {batch.text(str(n)): str(n) for n in range(0, len(hashes), 7)}
    with Store(tmp_path / "ledger.db") as store:
        with store.writing() as writer:
            writer.write(batch)
        assert read_texts(store, hashes) == stored
