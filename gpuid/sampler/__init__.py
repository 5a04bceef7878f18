"""Gibbs sampling of labels and dimensions: the model, the chains, their start and the driver."""
