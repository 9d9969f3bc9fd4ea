// Object arrays of strings, which the core cannot read.
#pragma once

#include <nanobind/nanobind.h>

namespace uniqbench {

// For a contiguous 1-d object array: a list of its distinct strings in order of appearance, and an int64
// array of each element's position in that list. None if an element is anything but exactly a `str`.
nanobind::object number_strings(nanobind::handle objects);

}  // namespace uniqbench
