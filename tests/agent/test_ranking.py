from hypothesis import given
from hypothesis import strategies as st

from agent import world
from condor_memwatch.agent import accounting
from condor_memwatch.agent.accounting import Job
from condor_memwatch.agent.shedding.ranking import can_go, choose, rank
from condor_memwatch.agent.startd import Slot
from condor_memwatch.linux.jobs import JobReading
from condor_memwatch.linux.node import Memory

JOBS = st.lists(
    st.builds(
        Job,
        st.uuids().map(str),
        st.just("slot1"),
        st.integers(16, 4000),
        st.none() | st.integers(128, 6000),
        st.integers(1, 100_000),
        st.integers(1, 8),
        st.sampled_from([False, False, False, True]),
        st.none(),
        st.just(0),
        st.just(False),
        st.just(False),
    ),
    max_size=12,
    unique_by=lambda job: job.key,
)
NEED = st.integers(1, 8000)


def used(jobs):
    return sum(job.used_mib for job in jobs)


def tier(job):
    return not job.is_backfill, not job.is_backfill and not job.is_far_over


@given(JOBS, NEED)
def test_backfill_goes_first_and_then_whoever_is_furthest_over(jobs, need):
    order = [(not job.is_backfill, -job.excess_mib * job.is_far_over) for job in rank(jobs, need)]
    assert order == sorted(order)
    assert set(rank(jobs, need)) == set(jobs)


@given(JOBS, NEED)
def test_no_job_goes_before_one_that_frees_as_much_for_less_work(jobs, need):
    ranked = [job for job in rank(jobs, need) if not (job.is_backfill or job.is_far_over)]
    for place, job in enumerate(ranked):
        for later in ranked[place + 1 :]:
            assert later.used_mib < job.used_mib or later.age_s * later.cpus >= job.age_s * job.cpus


@given(JOBS, NEED, st.randoms(use_true_random=False))
def test_the_order_of_the_scan_does_not_matter(jobs, need, random):
    assert choose(random.sample(jobs, len(jobs)), need) == choose(jobs, need)


@given(JOBS, NEED)
def test_enough_are_chosen_and_the_last_is_needed(jobs, need):
    chosen, ranked = choose(jobs, need), rank(jobs, need)
    assert used(chosen) >= min(need, used(ranked)) and used(chosen[:-1]) < need
    assert chosen == [job for job in ranked if job in chosen]


@given(JOBS, NEED)
def test_no_innocent_job_is_chosen_that_could_be_spared(jobs, need):
    chosen = choose(jobs, need)
    for job in chosen:
        if not (job.is_backfill or job.is_far_over):
            assert used(chosen) - job.used_mib < need


@given(JOBS, NEED)
def test_no_job_is_chosen_while_one_of_an_earlier_tier_is_left(jobs, need):
    chosen = choose(jobs, need)
    left = [job for job in rank(jobs, need) if job not in chosen]
    assert all(tier(spared) >= tier(job) for spared in left for job in chosen)


def test_a_large_job_does_not_go_where_a_small_one_will_do():
    small, large = Job("small", "a", 300, 512, 100), Job("large", "b", 30_000, 32_768, 200)
    assert (choose([large, small], 200), choose([large, small], 2000)) == ([small], [large])


@given(JOBS, NEED, st.integers(100, 8000))
def test_a_job_that_a_fall_would_replace_at_once_goes_last(jobs, need, rate):
    is_small = [job.used_mib < rate / 4 for job in rank(jobs, need, rate)]
    assert is_small == sorted(is_small)


@given(JOBS, NEED, st.integers(0, 8000), st.sets(st.integers(0, 11)))
def test_no_job_within_its_request_goes_while_a_borrower_is_left(jobs, need, rate, borrowing):
    jobs = [job._replace(is_borrower=n in borrowing) for n, job in enumerate(jobs)]
    chosen = choose(jobs, need, rate)
    if not all(job.is_borrower or job.is_backfill or job.is_far_over for job in chosen):
        assert all(job in chosen for job in jobs if job.is_borrower)


def test_a_rank_of_a_parallel_job_cannot_go():
    one_rank = Job("rank", "slot1", 300, 256, 100, is_parallel=True)
    assert can_go(one_rank._replace(is_parallel=False))
    assert not (can_go(one_rank) or can_go(one_rank._replace(used_mib=400)))


def test_pages_that_forks_share_put_no_job_over_its_request():
    forked = JobReading("j", "slot1", 800 << 10, 200 << 10, age_s=9)
    [job] = accounting.jobs_of([forked], Memory(2048, 1798, 250), world.slots(Slot("slot1", 256)))
    assert (job.request_mib, job.excess_mib) == (256, 0)
