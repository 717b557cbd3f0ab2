"""What panels draw with: the theme, a canvas, a camera and widgets."""
