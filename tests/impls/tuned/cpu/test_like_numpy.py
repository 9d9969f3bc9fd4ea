"""`try_unique` gives NumPy's answer bit for bit, or declines."""

import itertools
import zlib

import ml_dtypes
import numpy as np
import pytest

from uniqbench.impls.tuned.cpu import like_numpy, sort_keys
from uniqbench.impls.tuned.cpu.like_numpy import try_unique

FLAGS = list(itertools.product([False, True], repeat=3))
NAN = float("nan")
PADDED = np.dtype({"names": ["b", "a"], "formats": ["<i2", ">u4"], "offsets": [8, 1], "itemsize": 13})
HALVES = [("low", "<i2"), ("high", "<i2")]
NESTED = np.dtype([("id", "i1"), ("inner", [("x", ">f8"), ("when", "M8[s]")]), ("ok", "?")], align=True)
DTYPES = [
    *["?", "i1", "u2", ">i4", "i8", "q", ">u8", "f2", "f4", ">f4", "f8", "c8", "c16"],
    *["U1", "U3", ">U3", "U21", ">U70", "S1", "S3", "S8", "S19", "V1", "V12", "V24", "O"],
    *["M8[D]", ">M8[ns]", "m8[s]", ">m8[us]"],
    *["i4,i4", "u8,>i8", "f4,f2", "S3,>U5,V2", "U9,m8[s]", PADDED, NESTED],
]
ALPHABETS = [
    [0, 1, 97],
    [0, 97, 0x80, 0xFF],
    [0, 97, 0x100, 0xD800, 0xFFFF],
    [0, 0xFF, 0xFF00, 0x1F600, 0x10FFFF],
]

needs_hash_table = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="unsupported: this NumPy has no sorted=False"
)


@pytest.fixture
def any_size(monkeypatch):
    monkeypatch.setattr(sort_keys, "_NARROWED_FROM", 300)
    monkeypatch.setattr(like_numpy, "_MAX_SORTED_BY_NUMPY", 50)
    for dtype_class, method in like_numpy._METHODS.items():
        monkeypatch.setitem(
            like_numpy._METHODS, dtype_class, method._replace(min_size=1, min_size_for_values=1)
        )


def characters(rng, n, width, alphabet):
    """Of any length, with embedded NULs, and often with a long common prefix or unused columns."""
    codes = rng.choice(alphabet, (n, width))
    codes[:, : rng.integers(width)] = alphabet[-1]
    codes[np.arange(width) >= rng.integers(rng.integers(width + 1) + 1, size=(n, 1))] = 0
    return codes


def random_values(rng, dtype, n, specials):
    """With `specials`, some are NaN, NaT or -0.0."""
    noise = np.frombuffer(bytearray(rng.bytes(n * dtype.itemsize)), np.uint8)
    if dtype.names:
        records = noise.view(dtype)
        for name in dtype.names:
            records[name] = rng.choice(random_values(rng, dtype[name], 4, specials), n)
        return records
    if dtype.kind == "O":
        return random_values(rng, np.dtype("U4"), n, specials).astype(object) + rng.choice(["", "\0"], n)
    if dtype.kind == "U":
        codes = characters(rng, n, dtype.itemsize // 4, ALPHABETS[rng.integers(len(ALPHABETS))])
        return codes.astype(f"{dtype.byteorder}u4").view(dtype).ravel()
    if dtype.kind in "SV":
        return characters(rng, n, dtype.itemsize, ALPHABETS[1]).astype("u1").view(dtype).ravel()
    if dtype.kind == "c":
        part = np.dtype(f"{dtype.byteorder}f{dtype.itemsize // 2}")
        return random_values(rng, part, 2 * n, specials).view(dtype)
    if dtype.kind == "f":
        odd = rng.choice([0.0, -0.0, NAN, -NAN], rng.integers(1, 4)) if specials else [0.0]
        return rng.choice([*odd, 1.5, -2, np.inf, -np.inf, 1e-7], n).astype(dtype)
    if dtype.kind == "b":
        return noise > 127
    values = noise.view(dtype) if rng.random() < 0.5 else rng.integers(-9, 9, n).astype(dtype)
    if dtype.kind in "mM" and specials:
        values[rng.random(n) < 0.3] = "NaT"
    return values


def random_array(rng, dtype, specials):
    shape = [(1,), (40,), (1500,), (30, 2), (2, 30), (400, 3), (6, 1, 3)][rng.integers(7)]
    pool = random_values(rng, dtype, rng.choice([2, 9, 300]), specials)
    x = pool[rng.integers(len(pool), size=shape)]
    layout = rng.integers(5)
    if layout == 0 and not dtype.hasobject:  # misaligned, and with new noise as padding
        moved = np.frombuffer(bytearray(rng.bytes(x.nbytes + 1)), dtype, offset=1).reshape(shape)
        moved[...] = x
        return moved
    return {1: x.T, 2: x[::-2], 3: np.broadcast_to(x[:1], shape)}.get(layout, x)


def content(array):
    """All its bits but the padding of records, which NumPy leaves uninitialised."""
    if array.dtype.names:
        return [content(array[name]) for name in array.dtype.names]
    return array.tolist() if array.dtype.hasobject else array.tobytes()


def described(answer):
    outputs = answer if isinstance(answer, tuple) else [answer]
    return type(answer), [(type(x), x.dtype, x.dtype.char, x.shape, content(x)) for x in outputs]


def is_served(x, *flags, **options):
    """False if it is declined. Otherwise the answer must be NumPy's."""
    before = content(x)
    ours = try_unique(x, *flags, **options)
    assert content(x) == before
    if isinstance(ours, str):
        return False
    theirs = np.unique(x, *flags, **options)
    assert described(ours) == described(theirs), (x, flags, options)
    for our, their in zip(ours, theirs, strict=True) if any(flags) else [(ours, theirs)]:
        assert not np.shares_memory(x, our)
        assert our.flags.c_contiguous == their.flags.c_contiguous
        assert our.flags.owndata or not their.flags.owndata  # or else it could not be resized
    return True


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", list(map(np.dtype, DTYPES)), ids=str)
def test_random_arrays_get_numpys_bits(dtype, any_size):
    rng = np.random.default_rng(zlib.crc32(str(dtype).encode()))
    for trial in range(24):
        specials = trial % 2
        x = random_array(rng, dtype, specials)
        axis = None if dtype.hasobject or rng.random() < 0.5 else int(rng.integers(-x.ndim, x.ndim))
        equal_nan = rng.random() < 0.7
        for flags in FLAGS:
            assert is_served(x, *flags, axis=axis, equal_nan=equal_nan) or specials


@pytest.mark.parametrize(
    ("values", "dtype", "options"),
    [
        ([NAN, 1, NAN, 0], "f8", {"return_counts": True}),
        ([-NAN, 1, -NAN, -0.0], "f4", {"return_inverse": True}),
        ([-0.0, NAN, 0, -NAN], "f4", {"return_index": True, "equal_nan": False}),
        ([[NAN, 1], [4, 1], [NAN, 1]], "f8", {"axis": 0, "return_counts": True}),
        ([[-0.0, 1], [0, 2], [-0.0, 1]], "f8", {"axis": np.int8(0), "return_inverse": True}),
        (["2026", "NaT", "1900", "NaT"], "M8[D]", {"return_inverse": True, "return_counts": True}),
        (["NaT", "NaT"], "m8[s]", {"return_index": True}),
    ],
)
def test_special_values_are_served_where_numpys_bits_are_known(values, dtype, options, any_size):
    x = np.array(values, dtype)
    assert described(try_unique(x, **options)) == described(np.unique(x, **options))


@pytest.mark.parametrize("dtype", ["f4", ">f8", "f8"])
@pytest.mark.parametrize("specials", [[], [NAN], [NAN, -NAN]], ids=str)
def test_tied_floats_get_the_bits_that_numpys_sort_picks(dtype, specials):
    rng = np.random.default_rng(0)
    for shape in [(20, 2), (300, 3), (2000, 1), (2000, 4), (500, 2, 2)]:
        x = rng.choice([0.0, -0.0, 1, -2, *specials], shape).astype(dtype)
        for inverse, counts in itertools.product([False, True], repeat=2):
            assert is_served(x, False, inverse, counts, axis=0)
            assert is_served(x.T, False, inverse, counts, axis=-1)
            for equal_nan in (False, True):
                assert is_served(x[:50], False, inverse, counts, equal_nan=equal_nan)
                assert is_served(x.T, False, True, counts, equal_nan=equal_nan)


@pytest.mark.parametrize("base", ["S4", "i4"])
def test_strings_and_numbers_that_have_fields_are_sorted_as_a_whole(base, any_size):
    x = np.frombuffer(np.random.default_rng(0).bytes(400), (base, HALVES))
    assert is_served(x, False, True)
    assert is_served(x.view([("field", x.dtype)]), False, True)


def test_tied_slices_get_numpys_bits_where_its_sort_falls_back_on_a_heap():
    """An organ pipe makes the median of three a poor pivot."""
    pipe = np.r_[0:3000, 3000:0:-1] // 2
    x = np.column_stack([pipe, np.random.default_rng(0).choice([0.0, -0.0], len(pipe))])
    assert is_served(x, axis=0)
    assert is_served(x, False, True, axis=0)


@needs_hash_table
def test_sorted_false_is_declined_where_numpys_hash_table_would_be_spared_little(any_size):
    assert "own order" in try_unique(np.array([2, 1]), sorted=False)
    assert "few values repeat" in try_unique(np.arange(5000), sorted=False)


@needs_hash_table
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "i8", "f8", "U7", "S7", "M8[s]", "O"])
@pytest.mark.parametrize("distinct", [2, 90, 1500, 6000])
def test_sorted_false_gives_the_order_of_numpys_hash_table(dtype, distinct):
    rng = np.random.default_rng(distinct)
    x = rng.choice(rng.integers(10**7, size=distinct), (5000, 3))
    x = x.astype(str).astype(object) if dtype == "O" else x.astype(dtype)
    assert is_served(x, sorted=False)
    assert is_served(x.T, sorted=False, equal_nan=False)


def test_sorted_false_is_served_where_numpy_sorts_anyway(any_size):
    values, counts = try_unique(np.array([3, 1, 3]), return_counts=True, sorted=False)
    assert (values.tolist(), counts.tolist()) == ([1, 3], [1, 2])


class Text(str):
    pass


class Mesh(np.ndarray):
    pass


@pytest.mark.parametrize("dtype", ["i4", "f8", "U2"])
def test_a_subclass_is_served_along_an_axis_where_numpy_drops_it(dtype, any_size):
    x = (np.arange(60).reshape(30, 2) % 7).astype(dtype).view(Mesh)
    assert all(is_served(x, *flags, axis=axis) for flags in FLAGS for axis in (0, -1))


@pytest.mark.parametrize(
    ("x", "options", "reason"),
    [
        ([1, 2], {}, "not a plain"),
        (np.ma.array([1, 2]), {}, "not a plain"),
        (np.ma.array([[1, 2]]), {"axis": 0}, "not a plain"),
        (np.ones(2).view(Mesh), {"axis": 0}, "not a plain"),
        (np.ones((2, 2)).view(Mesh), {}, "not a plain"),
        ([[1, 2]], {"axis": 0}, "not a plain"),
        (np.ones(2, np.longdouble), {}, "dtype float"),
        (np.ones(2, ml_dtypes.bfloat16), {}, "dtype bfloat16"),
        (np.ones(2, ml_dtypes.float8_e5m2), {}, "dtype float8"),
        (np.ones(2, ml_dtypes.float8_e4m3b11fnuz), {}, "dtype float8"),
        (np.ones(2, ml_dtypes.float8_e4m3fnuz), {}, "dtype float8"),
        (np.ones(2, ml_dtypes.int4), {}, "dtype int4"),
        (np.array(["a", "b"], "T"), {}, "dtype StringDType"),
        (np.zeros(2, []), {}, "dtype"),
        (np.zeros(2, [("x", ml_dtypes.float8_e4m3b11fnuz)]), {}, "dtype float8"),
        (np.zeros(2, "i4,O"), {}, "dtype object"),
        (np.zeros(2, "i4,(2,)i4"), {}, "a field that is an array"),
        (np.arange(100, 400).astype(str).astype(object), {}, "sorted already"),
        (np.array(["a", None]), {}, "other than str"),
        (np.array(["a", Text("a")], object), {}, "other than str"),
        (np.array([["a"], ["b"]], object), {"axis": 0}, "along an axis"),
        (np.array([2, 1], "u1").view(bool), {}, "bytes above 1"),
        (np.tile([0, -0.0], 50), {}, "-0.0 and 0.0"),
        (np.tile([0, -0.0], 50_000), {}, "-0.0 and 0.0"),
        (np.r_[np.zeros(100_000), -0.0], {}, "-0.0 and 0.0"),
        (np.tile([NAN, -NAN], 50), {}, "NaN whose bits"),
        (np.tile([1, -NAN], 50), {}, "NaN whose bits"),
        (np.ones(2, ">c8"), {}, "byte-swapped"),
        *[(np.ones((2, 2)), {"axis": axis}, "axis") for axis in (2, -3, 0.0, "0")],
    ],
)
def test_what_cannot_be_matched_is_declined(x, options, reason, any_size):
    assert reason in try_unique(x, **options)


@pytest.mark.parametrize("dtype", list(map(np.dtype, DTYPES)), ids=str)
def test_large_arrays_are_served_and_empty_ones_declined(dtype):
    rng = np.random.default_rng(0)
    assert is_served(rng.choice(random_values(rng, dtype, 50, False), 5000), False, True, True)
    for shape, axis in itertools.product([(0,), (0, 3), (3, 0)], [None, 0]):
        assert try_unique(np.zeros(shape, dtype), True, axis=axis) == "too small to gain"


@pytest.mark.parametrize("dtype", ["i4", "U2"])
def test_a_memory_map_gives_plain_arrays_as_in_numpy(dtype, tmp_path, any_size):
    np.save(tmp_path / "x.npy", (np.arange(60).reshape(30, 2) % 7).astype(dtype))
    x = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert all(is_served(x, *flags, axis=axis) for flags in FLAGS for axis in (None, 0))
