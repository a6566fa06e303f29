"""Guards, which stand between any policy and the railway and make its actions safe."""
