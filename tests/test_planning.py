from hypothesis import given
from hypothesis import strategies as st

from streamnb.sources.files import InputFile
from streamnb.sources.planning import Slice, bytes_in, partition_size, plan_partitions

MB = 2**20


def slices_of(sizes, name="{}.jsonl"):
    return [Slice(InputFile(name.format(n), size, "", "jsonl"), n) for n, size in enumerate(sizes)]


@given(st.lists(st.integers(0, 10**7), max_size=20), st.integers(10**5, 10**7))
def test_partitions_cover_every_byte_once_and_in_order(sizes, size):
    planned = [part for partition in plan_partitions(slices_of(sizes), size) for part in partition]
    assert [part.number for part in planned] == sorted(part.number for part in planned)
    for number, file_size in enumerate(sizes):
        parts = [part for part in planned if part.number == number]
        ends = [part.start + part.n_bytes for part in parts]
        assert [part.start for part in parts] == [0, *ends[:-1]]
        assert ends[-1] == file_size
        assert [part.starts_line for part in parts] == [True] + [False] * (len(parts) - 1)


def test_small_files_share_a_partition_and_compressed_ones_are_never_cut():
    assert len(plan_partitions(slices_of([1000] * 200), 8 * MB)) == 1
    assert len(plan_partitions(slices_of([80 * MB]), 8 * MB)) == 10
    assert len(plan_partitions(slices_of([80 * MB], "{}.jsonl.gz"), 8 * MB)) == 1


def test_files_are_cut_so_that_tasks_come_out_even():
    partitions = plan_partitions(slices_of([100 * MB] * 3), 151 * MB)
    assert [round(bytes_in(partition) / MB) for partition in partitions] == [151, 149]


def test_a_huge_job_gets_larger_tasks_rather_than_ever_more():
    slices = slices_of([10**11] * 100)
    partitions = plan_partitions(slices, partition_size(slices, None, 192 * MB, 2))
    assert len(partitions) <= 10_000
    assert sum(map(bytes_in, partitions)) == 10**13


def test_every_worker_gets_tasks_but_a_long_job_is_cut_alike_for_any_cluster():
    def n_tasks(total, workers):
        slices = slices_of([total])
        return len(plan_partitions(slices, partition_size(slices, None, 384 * MB, workers)))

    assert n_tasks(4000 * MB, 16) == 16
    assert n_tasks(10**6 * MB, 16) == n_tasks(10**6 * MB, 200)
