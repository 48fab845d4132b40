import pytest

from jupyter_hangwatch.platforms.linux import cgroups


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.events": "oom 5\noom_kill 3\n", "job/memory.max": "4096\n"}),
        (
            "4:memory:/job",
            {
                "memory/job/memory.oom_control": "oom_kill_disable 0\noom_kill 3\n",
                "memory/memory.limit_in_bytes": "4096",
            },
        ),
    ],
)
def test_both_versions_of_control_groups_are_read(monkeypatch, membership, files):
    files = {f"{cgroups.ROOT}/{name}": content for name, content in files.items()} | {"/proc/1/cgroup": membership}
    monkeypatch.setattr(cgroups.procfs, "read_or_empty", lambda path: files.get(path.replace("//", "/"), ""))
    assert (cgroups.oom_kills(1), cgroups.memory_limit(1)) == ((3, True), 4096)


V2 = {"job/memory.current": "1000", "job/memory.stat": "active_file 30\ninactive_file 20", "job/memory.max": "4000"}
V1 = {"memory/job/memory.usage_in_bytes": "1000", "memory/job/memory.limit_in_bytes": "4000"}
NO_SWAP = {"job/memory.swap.max": "0", "job/memory.swap.current": "0"}


@pytest.mark.parametrize(
    ("files", "left"),
    [
        (V2 | NO_SWAP, 3050),
        (V2 | NO_SWAP | {"job/memory.high": "2000"}, 1050),
        (V2 | NO_SWAP | {"job/memory.high": "2000", "job/memory.max": "max"}, 1050),
        (V2 | NO_SWAP | {"job/memory.high": "500"}, 0),
        (V2 | {"job/memory.swap.max": "max", "job/memory.swap.current": "0"}, 3050 + 2048),
        (V2 | {"job/memory.swap.max": "700", "job/memory.swap.current": "200"}, 3050 + 500),
        (V2 | {"job/step/memory.swap.max": "0", "job/step/memory.swap.current": "0"}, 3050),
        (V2 | {"job/memory.swap.high": "300", "job/memory.swap.current": "200"}, 3050 + 100),
        (V1, 3000 + 2048),
        (V1 | {"memory/job/step/memory.swappiness": "0\n"}, 3000),
        (
            V1 | {"memory/job/memory.memsw.limit_in_bytes": "4500", "memory/job/memory.memsw.usage_in_bytes": "1200"},
            3300,
        ),
    ],
)
def test_what_is_left_counts_the_throttle_and_the_swap_that_the_group_may_use(monkeypatch, files, left):
    membership = "0::/job/step" if "job/memory.max" in files else "4:memory:/job/step"
    files = {f"{cgroups.ROOT}/{name}": content for name, content in files.items()} | {"/proc/1/cgroup": membership}
    monkeypatch.setattr(cgroups.procfs, "read_or_empty", lambda path: files.get(path.replace("//", "/"), ""))
    monkeypatch.setattr(cgroups.procfs, "table", lambda path: {"MemAvailable": "1000 kB", "SwapFree": "2 kB"})
    assert cgroups.memory_left(1) == (left, True)
