"""Hidalgo. The call in hidalgo.py takes these steps, under one of the two `models`:

graph, problem                   neighbour lists become edges and statistic
starts, trials                   short runs try splits into more and more components
parts, radius_check, regions     those are cut up, and joined where only the density differs
chains, runs, sampling           Gibbs sweeps, until the `diagnostics` pass
posterior, assembly, result      the pooled draws, and what users get
"""
