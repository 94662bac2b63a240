"""The GPU's kernels. Rows come in groups, and a pass keeps only each group's least distance.

A probe's k nearest rows lie in its k best groups, which are then measured again. So nothing
depends on the order in which programs run, and no input can overflow a buffer.

A key is a distance, then in the low 32 bits a group or a row: keys sort as results do. `live` has
a bit a row. Codes and `live` are padded to whole tiles, so their loads need no masks.
"""

import triton
import triton.language as tl

NONE = tl.constexpr(1 << 62)  # the key of no row
_FAR = tl.constexpr(1 << 29)  # added for a row that is not live
_INTERPRETED = tl.constexpr(triton.knobs.runtime.interpret)


@triton.jit(do_not_specialize=["probes", "rows", "group", "groups", "span", "radius"])
def multiply_groups(
    codes,  # int8[rows, WIDTH]
    live,
    signs,  # int8[probes, 8, WIDTH], scaled as `_multiply` needs
    weights,  # int32[probes]: their counts of ones
    jobs,  # int64[programs, 4]: first and end group, first and end member
    members,  # int64[n, 2]: a probe, and the place in `out` of its job's first group
    out,  # keys: [probes, groups], unless ROUTED
    probes,
    rows,
    group,  # rows of one
    groups,
    span,  # groups of a program
    radius,
    WIDTH: tl.constexpr,  # bytes of a code
    STEP: tl.constexpr,  # of those, how many are multiplied at once
    ROWS: tl.constexpr,
    PROBES: tl.constexpr,
    ROUTED: tl.constexpr,
):
    """Each group's key, on tensor cores.

    A distance is the probe's weight, plus 1 for each one of the code that the probe lacks, less 1
    for each that it has. The codes are the left factor, which a tensor core takes from registers,
    where they are expanded. The probes stay in shared memory.
    """
    program = tl.program_id(0)
    if ROUTED:
        job = jobs + 4 * program.to(tl.int64)
        first, end = tl.load(job).to(tl.int32), tl.load(job + 1).to(tl.int32)
        member = tl.load(job + 2) + tl.arange(0, PROBES)
        asking = member < tl.load(job + 3)
        probe = tl.load(members + 2 * member, asking, 0)
        places = tl.load(members + 2 * member + 1, asking, 0) - first
    else:  # programs that run together read the same rows, and so find them in the cache
        tiles = tl.cdiv(probes, PROBES)
        first = program // tiles * span
        end = tl.minimum(first + span, groups)
        member = program % tiles * PROBES + tl.arange(0, PROBES)
        asking = member < probes
        probe = tl.where(asking, member, 0).to(tl.int64)
        places = probe * groups
    weight = tl.load(weights + probe)
    lanes, columns = tl.arange(0, ROWS), tl.arange(0, STEP)
    tile = lanes[:, None] * WIDTH + columns[None, :]
    own_signs = signs + probe[None, :] * (8 * WIDTH) + columns[:, None]
    if WIDTH == STEP:
        held = _load_signs(own_signs, WIDTH)

    for number in range(first, end):
        least = tl.full((ROWS, PROBES), _FAR, tl.int32)
        for row in range(number * group, tl.minimum((number + 1) * group, rows), ROWS):
            source = codes + tl.cast(row, tl.int64) * WIDTH + tile
            sums = tl.zeros((ROWS, PROBES), tl.int32)
            if WIDTH == STEP:
                sums = _multiply(tl.load(source), held, sums)
            else:
                for byte in range(0, WIDTH, STEP):
                    some = _load_signs(own_signs + byte, WIDTH)
                    sums = _multiply(tl.load(source + byte), some, sums)
            least = tl.minimum(least, sums + _penalties(live, row + lanes)[:, None])
        distances = weight + (tl.min(least, 0) >> 6)
        tl.store(out + places + number, _keys(distances, number, radius), asking)


@triton.jit(do_not_specialize=["probes", "rows", "group", "groups", "radius"])
def count_groups(
    codes,  # int32[rows, WORDS]
    live,
    probe_codes,  # int32[probes, WORDS]
    out,  # keys: [probes, groups]
    probes,
    rows,
    group,
    groups,
    radius,
    WORDS: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
):
    """Each group's key by XOR and population count, for so few probes that memory sets the pace."""
    probe, number = tl.program_id(0) % probes, tl.program_id(0) // probes
    least = tl.full((ROWS,), _FAR, tl.int32)
    for row in range(number * group, tl.minimum((number + 1) * group, rows), ROWS):
        distances = _distances(codes, live, probe_codes, probe, row, WORDS, STEP, ROWS)
        least = tl.minimum(least, distances)
    tl.store(out + probe.to(tl.int64) * groups + number, _keys(tl.min(least, 0), number, radius))


@triton.jit(do_not_specialize=["each", "rows", "group", "radius"])
def count_rows(
    codes,
    live,
    probe_codes,
    chosen,  # keys of groups: [n]
    owners,  # int64[n]: their probes, if RAGGED
    out,  # keys: [n, group]
    each,  # groups a probe, unless RAGGED
    rows,
    group,
    radius,
    WORDS: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
    RAGGED: tl.constexpr,
):
    """The key of each row of the chosen groups. A program does one tile."""
    program, tiles = tl.program_id(0), group // ROWS
    place = program // tiles
    key = tl.load(chosen + place)
    row = key.to(tl.int32) * group + program % tiles * ROWS
    probe = tl.load(owners + place) if RAGGED else place // each
    lanes = tl.arange(0, ROWS)
    keys = tl.full((ROWS,), NONE, tl.int64)
    if (key != NONE) & (row < rows):
        distances = _distances(codes, live, probe_codes, probe, row, WORDS, STEP, ROWS)
        keys = _keys(distances, row + lanes, radius)
    tl.store(out + program.to(tl.int64) * ROWS + lanes, keys)


@triton.jit(do_not_specialize=["length", "k"])
def pick_lowest(
    keys,  # [probes, length]
    out,  # [probes, pieces, k], rising
    length,
    k,
    PIECE: tl.constexpr,
):
    """The lowest few keys of each piece of a probe's."""
    program, pieces = tl.program_id(0).to(tl.int64), tl.cdiv(length, PIECE)
    columns = program % pieces * PIECE + tl.arange(0, PIECE)
    left = tl.load(keys + program // pieces * length + columns, columns < length, NONE)
    for rank in range(k):
        lowest = tl.min(left, 0)
        tl.store(out + program * k + rank, lowest)
        left = tl.where(left == lowest, NONE, left)


@triton.jit
def _load_signs(signs, WIDTH: tl.constexpr):
    held = ()
    for bit in tl.static_range(8):
        held += (tl.load(signs + bit * WIDTH),)
    return held


@triton.jit
def _multiply(packed, signs, sums):
    """Add 64 times the products. A bit is masked where it stands, and its sign scaled to suit."""
    for bit in tl.static_range(7):
        sums = tl.dot(_masked(packed, 0, 1 << bit), signs[bit], sums, out_dtype=tl.int32)
    return tl.dot(_masked(packed, 1, 64), signs[7], sums, out_dtype=tl.int32)  # 128 is no int8


@triton.jit
def _masked(packed, SHIFT: tl.constexpr, MASK: tl.constexpr):
    if _INTERPRETED:
        return (packed >> SHIFT) & MASK
    else:  # the same on four bytes at once, which the compiler does not find by itself
        return tl.inline_asm_elementwise(
            f"shr.b32 $0, $1, {SHIFT}; and.b32 $0, $0, {MASK * 0x01010101};",
            "=r,r", [packed], tl.int8, is_pure=True, pack=4,
        )  # fmt: skip


@triton.jit
def _distances(
    codes,
    live,
    probe_codes,
    probe,
    row,
    WORDS: tl.constexpr,
    STEP: tl.constexpr,
    ROWS: tl.constexpr,
):
    lanes, columns = tl.arange(0, ROWS), tl.arange(0, STEP)
    source = codes + tl.cast(row, tl.int64) * WORDS + lanes[:, None] * WORDS + columns[None, :]
    own = probe_codes + probe.to(tl.int64) * WORDS + columns[None, :]
    counts = tl.zeros((ROWS, STEP), tl.int32)
    for word in range(0, WORDS, STEP):
        counts += _count_ones(tl.load(source + word) ^ tl.load(own + word))
    return tl.sum(counts, 1) + _penalties(live, row + lanes)


@triton.jit
def _count_ones(words):
    """The compiler knows this for a population count, and the interpreter can run it."""
    bits = words.to(tl.uint32, bitcast=True)
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F
    return ((bits * 0x01010101) >> 24).to(tl.int32)


@triton.jit
def _penalties(live, rows):
    marks = tl.load(live + (rows >> 5)) >> (rows & 31)
    return tl.where((marks & 1) == 1, 0, _FAR)


@triton.jit
def _keys(distances, places, radius):
    return tl.where(distances <= radius, (distances.to(tl.int64) << 32) + places, NONE)
