// Makes a tensor that wraps our memory resizable, like one that torch allocated.
#pragma once

#include <nanobind/nanobind.h>

namespace uniqbench {

// `tensor` must be a new CPU tensor around memory that nothing else uses. Returns that tensor, or a copy of
// it if this version of torch lays out its storage in an unknown way.
nanobind::object make_resizable(nanobind::object tensor);

}  // namespace uniqbench
