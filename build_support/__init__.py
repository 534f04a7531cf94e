"""Code that runs only while the wheel is built."""
