"""How the hosts are shared among the owners of searches."""

import random
from collections import Counter

import pytest

from daemons.install.stalls import stalls
from exact_boinc.studies.lifecycle import in_flight


def problems(backend, loop):
    return " ".join(finding.problem for finding in stalls(backend.project, loop.store))


def test_hosts_that_take_tasks_at_random_follow_the_quotas(backend, submit, generate, grant, own):
    grant(1, quota=1)
    grant(2, quota=3)
    owners = {own(submit(genomes=1000), user).tag: user for user in (1, 1, 2)}
    taken, draws = Counter(), random.Random(0)
    for _ in range(70):
        generate()
        backend.transition()
        waiting = backend.workunits("id in (select workunitid from result where server_state = 2)")
        for workunit in draws.sample(waiting, 2):
            for host, task in enumerate(backend.unsent(workunit), 1):
                backend.send(task, host)
            taken[owners[workunit.name.split("-")[1]]] += workunit.rsc_fpops_est
    assert taken[2] / taken.total() == pytest.approx(0.75, abs=0.07)


def test_an_owners_limit_of_jobs_holds_over_all_searches(submit, generate, grant, own):
    grant(1, max_jobs_in_progress=3)
    searches = [own(submit(), 1) for _ in range(2)]
    generate()
    generate()
    assert sum(len(in_flight(search)) for search in searches) == 3


def test_without_a_quota_a_search_waits_and_check_says_why(
    backend, loop, submit, generate, grant, own
):
    grant(1, quota=0)
    search = own(submit(), 1)
    generate()
    assert not in_flight(search)
    assert "account 1, has no quota" in problems(backend, loop)
    grant(1)
    generate()
    assert in_flight(search)
    assert "quota" not in problems(backend, loop)


def test_tasks_that_no_host_can_take_starve_no_other_search(backend, loop, submit, generate):
    backend.sql("update host set rpc_time = unix_timestamp(), m_nbytes = 4e9, d_free = 1e11")
    large = submit()
    generate(cushion=8)
    backend.sql("update workunit set rsc_memory_bound = 1e10")
    backend.transition()
    small = submit()
    generate(cushion=8)
    assert (len(in_flight(large)), len(in_flight(small))) == (4, 4)
    assert "more memory or disk space than any host has" in problems(backend, loop)

    backend.sql("update host set m_nbytes = 64e9 where id = 1")
    generate(cushion=8)
    assert len(backend.unsent(backend.workunits()[0])) == 2
