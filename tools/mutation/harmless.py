"""The mutants that keep the contract, by the reason. Names may hold the wildcard `*`."""

HARMLESS: dict[str, tuple[str, ...]] = {
    "It moves the choice between two paths that are both right.": (
        "*.choose_path: threshold doubled*",
        "reduce_by_key.reduce_by_key: threshold doubled",
        "unique.fill_table: threshold *",
        "unique.fill_table: dropped guard",
    ),
    "Keys that collide never find a slot, so the kernel falls back on its sort.": (
        "unique.fill_table: off by one",
    ),
    "Only the low 16 bits of the difference are used.": ("unique.count_densely: int64 to int32",),
    "The columns need more bits without their offsets, and the guard counts those bits.": (
        "unique.pack_rows: dropped update",
    ),
    "Only integers reach this line.": ("count_unique.fill_bitmap: zeros split",),
}
