from harness.release.declarations import read_declarations

HEADER = """\
#define cuOpen cuOpen_v2
extern "C" {
/** Waits.
 * \\deprecated
 *
 * This one is deprecated, so call ::cudaPause() instead. More words.
 */
extern __CUDA_DEPRECATED __host__ int cudaWait(int how __dv(0));
typedef struct __align__(8) { int width; union { char id[4]; }; } cudaShape;
struct cudaCard { int speed; union { int id; }; };
typedef void (*cudaCallback)(int unused);
enum cudaColour { cudaRed = (1, 2), cudaBlue };
}
CUB_NAMESPACE_BEGIN
using Add CCCL_DEPRECATED_BECAUSE("write " "plus") = other::plus<>;
//! @deprecated Prefer twice.
template <class T, int N = (1 > 2)>
_CCCL_DEVICE Pair<T> Double(T x) { int local = 0; return "}" ? x : x; }
namespace detail { struct Hidden; }
using ::other::borrowed;
CUB_NAMESPACE_END
// int commented;
"""


def test_names_come_with_their_scopes_and_deprecations():
    declared = read_declarations(HEADER)
    assert {name for name in declared if not name.startswith("_")} == {
        *[
            "cuOpen",
            "cuOpen_v2",
            "cudaWait",
            "cudaShape",
            "cudaCard",
            "cudaCard::speed",
            "cudaCard::id",
            "cudaCallback",
        ],
        *["cudaColour", "cudaRed", "cudaBlue", "cub::Add", "cub::Double", "cub::detail::Hidden", "cub::borrowed"],
    }
    assert {name: words for name, words in declared.items() if words} == {
        "cudaWait": "This one is deprecated, so call cudaPause() instead",
        "cub::Add": "write plus",
        "cub::Double": "Prefer twice.",
    }
