"""Hidalgo. `hidalgo.segment` takes these stages, under one of the two `models`:

graph, problem                       neighbour lists become edges and a sufficient statistic
starts, restarts, proposals          short runs propose splits
components, merging, regions         what differs only in density or width is joined
consensus                            the last two are repeated, to see whether they agree
chains, runs, sampling               Gibbs sweeps, until the `diagnostics` pass
posterior, shares, assembly, result  the pooled draws, and what users get
"""
