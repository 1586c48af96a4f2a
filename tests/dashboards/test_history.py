from tests.dashboards.ledgers import record, sums


def test_smoke(visitor, store):
    for name in ("adding", "sums"):
        for d in range(3):
            last = record(store, d, 30 - d, benchmark=sums(name=name))
    p = visitor.page
    p.on("console", lambda m: print("C", m.text[:200]))
    p.on("pageerror", lambda m: print("E", m))

    def say():
        visitor.drawn()
        p.wait_for_timeout(1500)
        print(
            p.url,
            p.evaluate(
                "[history.length, document.querySelector('[data-testid=stMain]').scrollTop]"
            ),
        )

    visitor.open("trends", benchmark="sums")
    say()
    p.locator(".mark-symbol.role-mark [aria-roledescription=circle]").last.click()
    p.wait_for_url("**/run?*")
    say()
    p.go_back()
    say()
    p.go_forward()
    say()
    visitor.open("run", run=last.run, item="3")
    say()
