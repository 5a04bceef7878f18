"""From neighbour lists to what the sampler needs: evidence, edges and a colouring."""
