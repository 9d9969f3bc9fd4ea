"""For a fork server to import, which spares each child that runs a Triton kernel about a second."""

from triton.runtime.cache import triton_key

triton_key()  # hashes the compiler's library of 500 MB, once in a process
