"""Layout of the SVG diagrams. The templates draw them."""
