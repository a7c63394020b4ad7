"""The `Reader` of each format other than JP's, and the code that they share."""
