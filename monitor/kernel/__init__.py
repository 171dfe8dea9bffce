"""The per-sample path, compiled when the package is built. It raises causes, and `permit` decides.

Each part declares its records beside its code: one of what is constant in a run, and one of what
changes. `state` gathers them. Torques are in N m and positions in rad; for a sliding joint they
are in N and m. Nothing here allocates.
"""
