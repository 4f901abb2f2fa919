import pytest

from harness.readers.source import uses_managed_memory

NONE_LINKED = frozenset()


@pytest.mark.parametrize(
    ("symbols", "source", "expected"),
    [
        (frozenset({"cudaMallocManaged"}), "", True),
        (NONE_LINKED, "properties.allocType = cudaMemAllocationTypeManaged;", True),
        (NONE_LINKED, 'void *f = dlsym(driver, "cuMemAllocManaged");', True),
        (NONE_LINKED, "#if 0\ncudaMallocManaged(&p, 4);\n#endif", False),
        (NONE_LINKED, 'puts("try cudaMemAllocationTypeManaged"); cudaMalloc(&p, 4);', False),
        (None, "thrust::universal_vector<int> v;", True),
        (None, "char quote = '\"'; __managed__ int x; char other = '\"';", True),
        (None, 'puts("cudaMallocManaged"); puts(R"(__managed__ ")");', False),
        (None, "if (properties.managedMemory) cudaMalloc(&p, 4);", False),
    ],
)
def test_detection(symbols, source, expected):
    assert uses_managed_memory(symbols, [source]) is expected
