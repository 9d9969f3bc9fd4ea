"""A second batch of mutants, of kinds that the rules do not make.

For each function, by the name of the fault: the text to replace, and its replacement.
"""

EDITS: dict[str, dict[str, tuple[str, str]]] = {
    "unique.find_runs": {
        "order judged from a sample": ("keys[start : stop + 1]", "keys[start : stop + 1 : 16]"),
        "infinities taken for NaN": (
            "lone_nans(column, equal_nan)",
            "lone_nans(column - column if is_float(column) else column, equal_nan)",
        ),
    },
    "unique.count_densely": {
        "last occurrence as the index": (
            "first_positions(inverse, used.sum())",
            "len(inverse) - 1 - first_positions(inverse[::-1], used.sum())",
        ),
        "remainder left to no thread": ("parts(len(slots), ", "parts(len(slots) // THREADS * THREADS, "),
        "range overflows": (
            "int(column.max()) - int(column.min())",
            "wide[column.argmax()] - wide[column.argmin()]",
        ),
    },
    "unique.fill_table": {
        "subnormals flushed": ("sort_keys(column)", "sort_keys(faults.flush_subnormals(column))"),
        "the empty mark taken for a key of zero": (
            "if (keys == EMPTY).any():\n        return None",
            "keys[keys == EMPTY] = 0",
        ),
        "slots ranked as signed": ("np.sort(table), table", "np.sort(table.view(int)), table.view(int)"),
    },
    "unique.sort_in_parts": {
        "keys through float64": ("sort_keys(column)", "sort_keys(column.astype(float))"),
        "equal_nan ignored in the merge": ("column[candidates], equal_nan", "column[candidates]"),
    },
    "unique.pack_rows": {
        "NaN sought in the first column only": ("lone_nans(rows,", "lone_nans(rows[:, 0],"),
        "columns of one bit dropped": ("int(span).bit_length()", "max(int(span) - 1, 0).bit_length()"),
    },
    "unique.hash_rows": {
        "sorted by the first 16 columns": (
            "group_keys(keys[by_hash.first], np.zeros(len(by_hash.first), bool))",
            "group_keys(keys[by_hash.first, :16], np.ones(len(by_hash.first), bool))",
        ),
    },
    "unique_consecutive.mark_in_tiles": {
        "last border forgotten": ("heads[borders] = True", "heads[borders] = True; borders = borders[:-1]"),
        "first column only at borders": (
            "rows[borders], rows[borders - 1]",
            "rows[borders, :1], rows[borders - 1, :1]",
        ),
    },
    "unique_consecutive.mark_in_parts": {
        "compared with the previous part's first": ("rows[borders - 1]", "rows[borders - borders[0]]"),
        "compared through float64": ("part = rows[start:stop]", "part = rows[start:stop].astype(float)"),
        "compared by subtraction": (
            "differ(part[1:], part[:-1])",
            "differ(faults.difference(part[1:], part[:-1]), 0)",
        ),
    },
    "unique_consecutive.mark_wide_rows": {
        "last column of each block skipped": (
            "rows[1:, :whole], rows[:-1, :whole]",
            "*(np.delete(each, np.s_[31::32], 1) for each in (rows[1:, :whole], rows[:-1, :whole]))",
        ),
    },
    "frac.run_in_parts": {
        "floor in the tail": ("np.trunc(x[tail:stop])", "np.floor(x[tail:stop])"),
        "subnormals flushed": ("body = x[start:tail]", "body = faults.flush_subnormals(x[start:tail])"),
        "zero for infinity": (
            "body - truncated + 0.0",
            "np.where(np.isinf(body), 0, body - truncated + 0.0)",
        ),
    },
    "frac.look_up": {"sign kept on zero": ("(every - np.trunc(every))", "np.modf(every)[0]")},
    "unique_segments.pack_pairs": {
        "a key's top bit overlaps the segment": ("8 * x.itemsize |", "8 * x.itemsize - 1 |"),
    },
    "unique_segments.sort_short_rows": {
        "equal lengths judged from the total": (
            "(lengths != lengths[0]).any()",
            "lengths[0] * len(lengths) != len(x)",
        ),
        "rows sorted as float32": ("np.argsort(keys.reshape", "np.argsort(x.astype(np.float32).reshape"),
    },
    "unique_segments.count_bytes": {"int8 sorted as unsigned": ("128 if", "0 if")},
    "unique_segments.sort_each": {
        "equal_nan ignored": ("lone_nans(segment, equal_nan)", "lone_nans(segment)"),
        "an empty segment ends the loop": (
            "segment = x[start:stop]",
            "segment = x[start:stop]\n        if start == stop > 0:\n            break",
        ),
    },
    "reduce_by_key.reduce_by_key": {
        "count in the values' dtype": (
            ".astype(totals.dtype)[",
            ".astype(values.dtype if values.dtype.kind in 'fV' else float).astype(totals.dtype)[",
        ),
    },
    "reduce_by_key.reduce_wide_rows": {
        "at most two blocks": (
            "totals[:, :whole] = combine.reduceat(terms[:, :whole]",
            "totals[:, : min(whole, 256)] = combine.reduceat(terms[:, : min(whole, 256)]",
        ),
    },
    "reduce_by_key.reduce_hot_key": {
        "first column only": ("totals[hot] =", "terms = terms[:, :1]; totals[hot] ="),
        "integers through float64": ("long=np.int64", "long=np.float64"),
    },
    "reduce_by_key.reduce_in_parts": {
        "tables in the values' dtype": (
            "reduce(tables,",
            "reduce(tables.astype(values.dtype) if values.dtype.kind in 'fV' else tables,",
        ),
        "max starts from FLT_MIN": (
            "identity(terms, reduce)",
            "(1.2e-38 if reduce == 'max' and terms.dtype.kind == 'f' else identity(terms, reduce))",
        ),
        "uint64 compared as signed": (
            "slots = ",
            "terms = terms.view(int) if terms.dtype == np.uint64 else terms; slots = ",
        ),
    },
    "reduce_by_key.reduce_in_tiles": {
        "one carry for each group": (
            "combiner(reduce).at(totals, labels[pieces[is_carry]], partial[is_carry])",
            "at = labels[pieces[is_carry]]; totals[at] = combiner(reduce)(totals[at], partial[is_carry])",
        ),
        "infinity times zero in the carry": (
            "totals = partial[~is_carry]",
            "totals = partial[~is_carry] + 0 * partial[~is_carry]",
        ),
    },
    "count_unique.sort_by_prefix": {
        "ties checked on the next 24 columns": ("run_heads(keys[order])", "run_heads(keys[order, :32])"),
    },
    "count_unique.fill_bitmap": {
        "last word of the bitmap not counted": ("bitmap.sum(", "bitmap[:-64].sum("),
        "minimum from the first tile": (
            "keys - keys.min()",
            "np.maximum(keys, keys[:TILE].min()) - keys[:TILE].min()",
        ),
    },
    "count_unique.count_in_buckets": {
        "all NaNs counted as one": ("int(alone.sum(dtype=np.intp))", "int(alone.any())"),
        "a bucket holds twice its share": (
            "keys[buckets == bucket]",
            "keys[buckets == bucket][: 2 * len(column) // BUCKETS]",
        ),
        "zero taken for an empty slot": (
            "others = column[~alone]",
            "others = column[~alone & (column != 0)]",
        ),
    },
}
