"""The reference graph: everything that gives a provision its meaning."""
