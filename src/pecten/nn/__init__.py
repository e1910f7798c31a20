"""Programs as layers of neural networks. Each framework is imported only when its layer is."""
