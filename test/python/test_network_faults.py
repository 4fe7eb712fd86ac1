"""A request of a compaction, to PostgreSQL and to S3, fails, stalls or is its last."""

import os
import threading
from datetime import timedelta
from itertools import chain, count

import duckdb
import pytest

from harness import Lake, stray_files
from harness.child import Child, Died
from harness.proxy import Fault
from harness.trials import ATTACH, STEPS, wait_until

#: Of the catalog's requests before its first write, one in so many is broken. A query takes three, so a multiple of
#: three would always hit the same kind. `make faults` breaks them all.
READ_STRIDE = int(os.environ.get("READ_STRIDE", "7"))


def break_request(proxy, number, action):
    """Makes `action` answer for the request with this number, and for its retries over HTTP. Returns those."""
    numbers, hit = count(), []

    def intercept(request):
        retry = hit and request.method and (request.method, request.path) == (hit[0].method, hit[0].path)
        if next(numbers) == number or retry:
            hit.append(request)
            return action()
        return None

    proxy.intercept = intercept
    return hit


def catalog_requests_to_break(remote):
    """Their numbers: some of the reads, and all from the first write on."""
    with remote.copy() as caller:
        remote.catalog_proxy.requests.clear()
        caller.merge()
        first_write = [STEPS["record"](request) for request in remote.catalog_proxy.requests].index(True)
    return chain(range(0, first_write, READ_STRIDE), count(first_write))


def each_broken_request(remote, proxy, numbers, action):
    """Yields the broken request and the call's error, and then checks the lake."""
    for number in numbers:
        with remote.copy() as caller:
            hit, error = break_request(proxy, number, action), ""
            try:
                caller.merge()
            except duckdb.Error as raised:
                error = str(raised)
            remote.heal()
            if not hit:
                assert number > 0
                assert not error
                return
            assert (len(remote.judge.files()) == 1) == (not error), (hit[0], error)
            yield hit[0], error
            remote.trials.assert_recovers(hit[0], caller)


@pytest.mark.parametrize("fault", [Fault.LOSE_REQUEST, Fault.LOSE_REPLY])
def test_a_dropped_catalog_connection_loses_nothing(remote, postgres, fault):
    numbers = catalog_requests_to_break(remote)
    for request, error in each_broken_request(remote, remote.catalog_proxy, numbers, lambda: fault):
        assert not error or "connection" in error.lower(), request
        assert postgres.password not in error


@pytest.mark.parametrize("fault", [Fault.DENY, Fault.LOSE_REPLY, Fault.TRUNCATE])
def test_a_failing_store_loses_nothing(remote, fault):
    for request, error in each_broken_request(remote, remote.store_proxy, count(), lambda: fault):
        assert not error or request.path.rpartition("/")[2] in error
        assert not stray_files(remote.judge), request


def test_a_commit_that_arrives_after_its_connection_dropped_keeps_its_output(remote):
    with remote.copy() as caller:
        reached = remote.at("commit", lambda: Fault.DELIVER_LATE)
        assert [group["status"] for group in caller.merge()] == ["merged"]
        assert reached.is_set()
        assert len(remote.judge.files()) == 1
        remote.trials.assert_intact("late commit")


def test_an_output_is_kept_while_the_outcome_of_its_commit_is_unknown(remote):
    def go_down():
        remote.catalog_proxy.intercept = lambda _: Fault.LOSE_REQUEST
        return Fault.LOSE_REPLY

    with remote.copy() as caller:
        remote.at("commit", go_down)
        with pytest.raises(duckdb.Error, match=r"(?i)connection"):
            caller.merge()
        remote.heal()
        assert len(remote.judge.files()) == 1
        remote.trials.assert_recovers("unknown outcome", caller)


@pytest.mark.parametrize("method", ["GET", "PUT"])
def test_a_stalled_store_times_out(remote, method):
    over = threading.Event()

    def stall(request):
        if request.method == method:
            over.wait()
            return Fault.LOSE_REQUEST
        return None

    with remote.copy() as caller:
        caller.sql("SET GLOBAL http_timeout = 1; SET GLOBAL http_retries = 0")
        remote.store_proxy.intercept = stall
        try:
            with pytest.raises(duckdb.Error, match=r"(?i)timeout"):
                caller.merge()
        finally:
            over.set()
            caller.sql("RESET GLOBAL http_timeout; RESET GLOBAL http_retries")
        remote.heal()
        assert not stray_files(remote.judge)
        remote.trials.assert_recovers(method, caller)


@pytest.mark.parametrize("step", STEPS)
def test_sigkill_loses_nothing(remote, step):
    with remote.copy() as caller, Child(Lake, caller.catalog, caller.store, **ATTACH) as child:
        remote.at(step, child.process.kill)
        with pytest.raises(Died):
            child.run(Lake.merge)
        wait_until(lambda: not remote.sessions("state <> 'idle'"))
        remote.trials.assert_recovers(step)


@pytest.mark.parametrize("step", STEPS)
def test_an_interrupt_leaves_no_output_behind(remote, step):
    def interrupt():
        caller.con.interrupt()
        # A call looks for an interrupt many times in this span.
        observer = caller.cursor()
        duration = "SELECT duration FROM compaction_progress()"
        later = observer.value(duration) + timedelta(seconds=0.2)
        wait_until(lambda: all(now > later for now in observer.column(duration)))

    with remote.copy() as caller:
        remote.at(step, interrupt)
        with pytest.raises(duckdb.InterruptException):
            caller.merge()
        assert not stray_files(remote.judge)
        remote.trials.assert_recovers(step, caller)
