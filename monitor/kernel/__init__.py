"""The per-sample path, compiled by Numba.

Functions here take `setup`, which is constant, and `now`, which is all that changes; `layout`
defines both. They allocate nothing and never use fast-math, which would drop the checks for nan.
"""
